"""COCO's JSON: lists of images, categories and annotations, joined by their ids."""

import json
from pathlib import Path

from widemargin.io.annotations.records import Entry, checked_box, numbers, read_text


def read_coco(path: Path) -> list[Entry]:
    try:
        document = json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from None
    try:
        labels = {item["id"]: str(item["name"]) for item in document.get("categories", [])}
        entries = {
            item["id"]: Entry(str(item["file_name"]), f"{path}, image {item['id']}") for item in document["images"]
        }
        if len(entries) < len(document["images"]):
            raise ValueError(f"{path}: two images have the same id")
        for index, item in enumerate(document["annotations"], 1):
            origin = f"{path}, annotation {item.get('id', index)}"
            if item["image_id"] not in entries:
                raise ValueError(f"{origin}: no image has the id {item['image_id']!r}")
            if not isinstance(item["bbox"], list) or len(item["bbox"]) != 4:
                raise ValueError(f"{origin}: bbox must be [x, y, width, height]")
            category = item.get("category_id", "")
            label = labels.get(category, str(category))
            ignored = bool(item.get("iscrowd") or item.get("ignore"))
            box = checked_box(numbers(item["bbox"], origin), origin, label, ignored)
            entries[item["image_id"]].boxes.append(box)
    except KeyError as error:
        raise ValueError(f"{path} is not in COCO's format: the field {error} is missing") from None
    except TypeError, AttributeError:
        raise ValueError(
            f"{path} is not in COCO's format: expected an object with lists of objects named images and annotations"
        ) from None
    return list(entries.values())
