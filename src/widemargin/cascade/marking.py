"""Copies of a picture with its detections outlined or hidden."""

import numpy as np
from PIL import Image, ImageDraw

_OUTLINE = (0, 230, 80)
# A blur reaches this share of a box beyond each side, since a face's box leaves out the hair, ears and chin.
_BLUR_MARGIN = 0.25
# Averaging into so few cells discards the detail, whereas a Gaussian blur can be partly undone.
_BLUR_CELLS = 5


def draw_boxes(image: Image.Image, boxes: np.ndarray) -> Image.Image:
    """A colour copy with the (n, 4) boxes outlined."""
    marked = image.convert("RGBA" if image.mode.endswith("A") else "RGB")
    if image.mode.startswith("L"):
        marked.info = {}  # A grey profile does not describe a colour picture.
    pen = ImageDraw.Draw(marked)
    for x, y, width, height in boxes.tolist():
        pen.rectangle((x, y, x + width - 1, y + height - 1), outline=_OUTLINE, width=max(2, max(image.size) // 400))
    return marked


def blur_boxes(image: Image.Image, boxes: np.ndarray) -> Image.Image:
    """A copy in which the (n, 4) boxes and their surroundings are blurred beyond recovery."""
    blurred = image.copy()
    for x, y, width, height in boxes.tolist():
        across, down = round(_BLUR_MARGIN * width), round(_BLUR_MARGIN * height)
        corner = max(x - across, 0), max(y - down, 0)
        part = blurred.crop((*corner, min(x + width + across, image.width), min(y + height + down, image.height)))
        cells = part.resize((_BLUR_CELLS, _BLUR_CELLS), Image.Resampling.BOX)
        blurred.paste(cells.resize(part.size, Image.Resampling.BICUBIC), corner)
    return blurred
