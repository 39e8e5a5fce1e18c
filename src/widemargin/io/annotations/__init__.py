"""Pictures with boxes, from a table, COCO, Pascal VOC, YOLO or an OpenCV list."""

from widemargin.io.annotations.reading import LabelledImage, background_images, read_annotations

__all__ = ["LabelledImage", "background_images", "read_annotations"]
