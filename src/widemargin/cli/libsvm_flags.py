"""LIBSVM's style of flags: a dash, a letter and its values, before the file names. A mistake is refused."""

from collections.abc import Sequence
from typing import Any

from widemargin.cli.opencv_flags import SETTINGS, Flag

__all__ = ["ANY_NUMBER", "QUIET", "SETTINGS", "Flag", "parse_flags"]

ANY_NUMBER = -1e300, 1e300
QUIET = Flag(False, "print no messages")


def parse_flags(
    usage: str, arguments: Sequence[str], flags: dict[str, Flag], n_files: range
) -> tuple[dict[str, Any], list[str]]:
    """The values of the flags that were given, and the file names. Without arguments, prints the usage and exits.

    A default that is a tuple makes a flag take as many values. The flag `wi` stands for `-w` with a label attached,
    and its value is a dictionary by label.
    """
    if not arguments or "--help" in arguments:
        print(f"Usage: widemargin {usage}")
        for name, flag in flags.items():
            has_default = type(flag.default) in (int, float)
            print(f"  -{name:4}{flag.help}" + (f" [{flag.default:g}]" if has_default else ""))
        raise SystemExit(0 if arguments else 1)
    given: dict[str, Any] = {}
    files, remaining = [], list(arguments)

    def value_for(name: str, flag: Flag) -> Any:
        if not remaining:
            raise ValueError(f"-{name} needs a value")
        return flag.parse(name, remaining.pop(0))

    while remaining:
        word = remaining.pop(0)
        name = word[1:]
        if not word.startswith("-"):
            files.append(word)
        elif name.startswith("w") and "wi" in flags:
            label = Flag(0.0, "", *ANY_NUMBER).parse("wi: the label i", name[1:])
            given.setdefault("wi", {})[label] = value_for(name, flags["wi"])
        elif name not in flags:
            raise ValueError(f"unknown option {word}; the options are {', '.join(f'-{name}' for name in flags)}")
        elif isinstance(default := flags[name].default, tuple):
            given[name] = tuple(value_for(name, flags[name]._replace(default=part)) for part in default)
        else:
            given[name] = True if default is False else value_for(name, flags[name])
    if len(files) not in n_files:
        raise ValueError(f"got {len(files)} file names; usage: widemargin {usage}")
    return given, files
