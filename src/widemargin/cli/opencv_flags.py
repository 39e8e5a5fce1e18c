"""OpenCV 3.4's style of flags: one dash, a word, a value. Unlike OpenCV, a mistake is refused."""

import math
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

SETTINGS = {"context_settings": {"allow_extra_args": True, "ignore_unknown_options": True}, "add_help_option": False}


class Flag(NamedTuple):
    """The default's type is the flag's: False makes a switch, and None a path."""

    default: Any
    help: str
    least: float = -math.inf
    most: float = math.inf
    choices: tuple[str, ...] = ()

    def parse(self, name: str, text: str) -> Any:
        if self.choices:
            if text.upper() not in self.choices:
                raise ValueError(f"-{name} must be one of {', '.join(self.choices)}, not {text!r}")
            return text.upper()
        if self.default is None:
            return text
        try:
            value = type(self.default)(text)
        except ValueError:
            value = math.nan
        if not self.least <= value <= self.most:
            noun = "a whole number" if isinstance(self.default, int) else "a number"
            span = f" from {self.least:g} to {self.most:.10g}" if math.isfinite(self.most) else ""
            raise ValueError(f"-{name} must be {noun}{span}, not {text!r}")
        return value


def parse_flags(program: str, arguments: Sequence[str], flags: dict[str, Flag]) -> dict[str, Any]:
    """Every flag's value. With no arguments, or a call for help, prints the flags and exits."""
    if not arguments or {"--help", "-help"} & set(arguments):
        print(f"Usage: widemargin {program} FLAGS")
        for name, flag in flags.items():
            choices = f" ({', '.join(flag.choices)})" if flag.choices else ""
            default = "" if flag.default is None or flag.default is False else f" [{flag.default}]"
            print(f"  -{name:27}{flag.help}{choices}{default}")
        raise SystemExit(0)
    values = {name: flag.default for name, flag in flags.items()}
    spellings = {name.lower(): name for name in flags}
    remaining = list(arguments)
    while remaining:
        word = remaining.pop(0)
        key = word.lstrip("-").lower()
        if not word.startswith("-") or key not in spellings:
            near = "".join(f" Did you mean -{spellings[match]}?" for match in get_close_matches(key, spellings, 1))
            raise ValueError(f"{word!r} is not a flag of {program}.{near}")
        name = spellings[key]
        if flags[name].default is False:
            values[name] = True
            if name == "show" and remaining and not remaining[0].startswith("-"):  # its scale is optional
                remaining.pop(0)
        elif not remaining or (remaining[0].startswith("-") and remaining[0][1:].lower() in spellings):
            raise ValueError(f"-{name} needs a value")
        else:
            values[name] = flags[name].parse(name, remaining.pop(0))
    return values
