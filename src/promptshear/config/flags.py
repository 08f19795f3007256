"""How an option is written on a command line: read from its words, and written back as them."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args, get_type_hints

from promptshear.errors import UsageError


@dataclass(frozen=True)
class Flag:
    """Takes one value."""

    metavar: str | None
    help: str
    name: str = ""  # By default, the option's own with hyphens.
    hint: Any = None  # The option's type in Python. `flags_of` fills it in.

    @property
    def parsed_as(self) -> Any:
        return next((kind for kind in (int, float, Path) if kind in get_args(self.hint)), str)

    def read(self, given: Any) -> Any:
        return given

    def words(self, value: Any) -> list[str]:
        return [self.name, str(value)]


class Switch(Flag):
    """Sets its option to True or, if its name begins with `--no-`, to False."""

    parsed_as = bool

    def read(self, given: bool) -> bool | None:
        return not self.name.startswith("--no-") if given else None

    def words(self, value: bool) -> list[str]:
        return [self.name] * (value == self.read(True))


class Repeated(Flag):
    parsed_as = list[str]

    def words(self, value: Any) -> list[str]:
        return [word for item in value for word in (self.name, item)]


class Escaped(Repeated):
    """A shell makes a line break hard to type, so `\\n` stands for one."""

    def read(self, given: list[str]) -> list[str]:
        return [text.replace("\\n", "\n") for text in given]


class Pairs(Repeated):
    """NAME=TEXT, with commas between pairs. A pair that is given alone may hold a comma."""

    def read(self, given: list[str]) -> dict[str, Any]:
        pairs = (p for text in given for p in (text.split(",") if text.count("=") > 1 else [text]))
        # A class may hold "=", as "<=50K" does.
        return dict(self._pair(*pair.rpartition("=")) for pair in pairs)

    def words(self, value: dict[str, Any]) -> list[str]:
        return super().words(f"{name}={item}" for name, item in value.items())

    def _pair(self, name: str, equals: str, text: str) -> tuple[str, str]:
        if not equals or not name.strip():
            raise UsageError(f"{self.name} takes NAME=VALUE. Add the '='.")
        return name.strip(), text


class TextPairs(Pairs):
    """NAME=TEXT, one at a time. The text is kept as it was typed."""

    def read(self, given: list[str]) -> dict[str, Any]:
        return dict(self._pair(*text.partition("=")) for text in given)


class JsonPairs(TextPairs):
    """NAME=JSON, one at a time. A value that is not JSON is text."""

    def read(self, given: list[str]) -> dict[str, Any]:
        pairs = super().read(given)
        for name, text in pairs.items():
            with suppress(ValueError):
                pairs[name] = json.loads(text)
        return pairs

    def words(self, value: dict[str, Any]) -> list[str]:
        return super().words({name: json.dumps(item) for name, item in value.items()})


def flags_of(options: type) -> dict[str, Flag]:
    """The flag that annotates each key of a TypedDict."""
    flags = {}
    for key, annotated in get_type_hints(options, include_extras=True).items():
        hint, flag = get_args(annotated)
        flags[key] = replace(flag, name=flag.name or "--" + key.replace("_", "-"), hint=hint)
    return flags
