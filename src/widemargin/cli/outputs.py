"""Checking a command's output files before its work starts."""

from collections.abc import Iterable
from pathlib import Path


def check_outputs(outputs: Iterable[str | Path | None], inputs: Iterable[str | Path | None]) -> None:
    """Refuse an output that could not be written, or would replace an input or another output."""
    taken = [Path(path) for path in filter(None, inputs)]
    for output in map(Path, filter(None, outputs)):
        if output.is_dir():
            raise ValueError(f"Cannot write {output}: it is a folder.")
        if not output.resolve().parent.is_dir():
            raise ValueError(f"Cannot write {output}: the folder {output.parent} does not exist.")
        if any(_is_same_file(output, other) for other in taken):
            raise ValueError(f"Cannot write {output}: this command also uses it for something else.")
        taken.append(output)


def _is_same_file(output: Path, other: Path) -> bool:
    """A device, such as a terminal, is not replaced. Letter case may not tell files apart."""
    if output.exists():
        return output.is_file() and other.exists() and output.samefile(other)
    return output.resolve() == other.resolve()
