"""What the commands on images share."""

import re


def parse_size(text: str | None, option: str) -> tuple[int, int] | None:
    """A (width, height) from `40x16`, or from one number for a square."""
    if text is None:
        return None
    found = re.fullmatch(r"\s*(\d{1,9})(?:\s*[xX,\u00d7]\s*(\d{1,9}))?\s*", text)
    if not found:
        raise ValueError(f"{option} takes WIDTHxHEIGHT in pixels, such as 40x16, not {text!r}")
    return int(found[1]), int(found[2] or found[1])
