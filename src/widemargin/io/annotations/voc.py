"""Pascal VOC: one XML file for each picture. Its pixels count from 1, and both corners are inside."""

from pathlib import Path
from xml.etree import ElementTree

from widemargin.io.annotations.records import Entry, checked_box, numbers, read_text

CORNERS = ("xmin", "ymin", "xmax", "ymax")


def read_voc(path: Path) -> Entry:
    text = read_text(path)
    if "<!ENTITY" in text:
        raise ValueError(f"{path} declares XML entities, which annotation files have no use for")
    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise ValueError(f"{path} is not valid XML: {error}") from None
    if root.tag != "annotation":
        raise ValueError(f"{path} is not a Pascal VOC file: its root is not <annotation>")
    entry = Entry(root.findtext("filename", "").strip(), str(path))
    for index, item in enumerate(root.findall("object"), 1):
        origin = f"{path}, object {index}"
        corners = (item.findtext(f"bndbox/{corner}", f"no {corner}") for corner in CORNERS)
        left, top, right, bottom = numbers(corners, origin)
        sides = (left - 1, top - 1, right - left + 1, bottom - top + 1)
        difficult = item.findtext("difficult", "").strip().lower() in ("1", "true")
        entry.boxes.append(checked_box(sides, origin, item.findtext("name", "").strip(), difficult))
    return entry
