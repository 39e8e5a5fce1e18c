"""The names of columns."""

from collections.abc import Sequence

from widemargin.io.tables.cells import tidy


def unique_names(header: Sequence[str]) -> list[str]:
    """Tidy names. An empty one becomes `column 3`, and a second `age` becomes `age (2)`."""
    names: dict[str, int] = {}
    for position, cell in enumerate(header, 1):
        name = base = tidy(cell).removeprefix("# ") or f"column {position}"
        while name in names:
            names[base] += 1
            name = f"{base} ({names[base]})"
        names[name] = 1
    return list(names)


def list_names(names: Sequence[str], most: int = 12) -> str:
    """Names for a message."""
    listed = ", ".join(repr(name[:40]) for name in names[:most])
    return listed if len(names) <= most else f"{listed} and {len(names) - most:,} more"
