"""OpenCV's two lists: "info" files of boxes and "bg" files of backgrounds."""

import re
from os import PathLike
from pathlib import Path

from widemargin.io.annotations.records import (
    Entry,
    checked_box,
    locate,
    numbers,
    read_text,
)

# The format has no quoting, so a name with spaces is taken to run up to its file extension.
_NAME_AND_COUNT = re.compile(
    r"""(?: "(?P<quoted>[^"\n]{1,4096})"
          | (?P<spaced>[^\n]{1,4096}?\.[A-Za-z]\w{1,3})
          | (?P<plain>\S{1,4096}) )
        \s+ (?P<count>\d{1,9}) (?!\S)""",
    re.VERBOSE,
)
_TOKEN = re.compile(r"\s*(\S+)")
_GAP = re.compile(r"(?:\s+|(?<![^\n])#[^\n]*)*")
_STRAY_NUMBER = re.compile(r"[ \t]+-?\d+(?!\S)")


def read_info_list(path: str | PathLike[str]) -> list[Entry]:
    """Records of `name count x y width height ...`. Line breaks between numbers mean nothing."""
    text = read_text(Path(path))
    entries: list[Entry] = []
    position, counted, line = 0, 0, 1
    while True:
        gap = _GAP.match(text, position)
        position = gap.end() if gap else position
        if position == len(text):
            return entries
        line += text.count("\n", counted, position)
        counted, origin = position, f"{path}, line {line}"
        head = _NAME_AND_COUNT.match(text, position)
        if head is None:
            raise ValueError(f"{origin}: expected a picture's name, then its number of boxes")
        entry = Entry(head["quoted"] or head["spaced"] or head["plain"], origin)
        position, count = head.end(), int(head["count"])
        for _ in range(count):
            sides = []
            for _ in range(4):
                token = _TOKEN.match(text, position)
                if token is None or not re.fullmatch(r"-?[\d.]+", token[1]):
                    raise ValueError(f"{origin}: {count} boxes need {4 * count} numbers; found fewer")
                sides.append(token[1])
                position = token.end()
            entry.boxes.append(checked_box(numbers(sides, origin), origin))
        if _STRAY_NUMBER.match(text, position):
            raise ValueError(f"{origin}: {count} boxes need {4 * count} numbers; found more")
        entries.append(entry)


def read_background_list(path: str | PathLike[str]) -> list[Entry]:
    """One name to a line. Blank lines, and those that start with #, are passed over."""
    lines = enumerate(map(str.strip, read_text(Path(path)).split("\n")), 1)
    return [Entry(name.strip('"'), f"{path}, line {line}") for line, name in lines if name and not name.startswith("#")]


def background_paths(path: str | PathLike[str]) -> list[Path]:
    """The pictures of a bg list.

    opencv_traincascade looks in the working folder and opencv_createsamples beside the list, so
    lists of both kinds exist.
    """
    folders = [Path.cwd(), Path(path).parent]
    return [locate(entry, folders) for entry in read_background_list(path)]
