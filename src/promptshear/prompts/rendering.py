"""Runs a prompt's template code in Jinja's sandbox. The Python export copies this file.

Only the code is compiled. The prompt's text and the row's text never pass through the parser.
"""

import json
import operator
import re
import secrets
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from jinja2 import StrictUndefined, Template
from jinja2.sandbox import SandboxedEnvironment

_SEAM = secrets.token_hex()  # Between the outputs of two pieces of code. No row can hold it.
_ONE_VARIABLE = re.compile(r"(?:\$|\$?\{+\s*\$?)(\w[^{}]*?)\s*\}*")  # In any syntax.
_TWO_NUMBERS = re.compile(r"(?:-?(?:0|[1-9]\d*)(?:\.\d+)?(?: |\Z)){2}")
_MOST_OUTPUT = 10_000_000  # Characters.


class _Missing(StrictUndefined):
    """A field that a row lacks may be tested or looped over, but not printed."""

    def __bool__(self) -> bool:  # type: ignore[override]
        return False

    def __iter__(self) -> Any:
        return iter(())


class _Scalar(str):
    """Cells are text, but code may test one as the number or truth value that it spells."""

    def __bool__(self) -> bool:
        return self.lower() not in ("", "0", "false")


def _comparison(name: str) -> Callable[[_Scalar, Any], Any]:
    def compare(text: _Scalar, other: Any) -> Any:
        if isinstance(other, bool):
            return getattr(bool(text), name)(other)
        if isinstance(other, int | float):
            with suppress(ValueError):
                return getattr(float(text), name)(other)
        return getattr(str, name)(text, other)

    return compare


def _arithmetic(name: str, order: int) -> Callable[[_Scalar, Any], Any]:
    def compute(text: _Scalar, other: Any) -> Any:
        operands = [str(text), str(other) if isinstance(other, _Scalar) else other]
        if isinstance(other, _Scalar | int | float) and _TWO_NUMBERS.fullmatch(f"{text} {other}"):
            operands = [json.loads(str(own)) for own in operands]
        return getattr(operator, name)(*operands[::order])

    return compute


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod"):
    setattr(_Scalar, f"__{_name}__", _arithmetic(_name, 1))
    setattr(_Scalar, f"__r{_name}__", _arithmetic(_name, -1))
for _name in ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__"):
    setattr(_Scalar, _name, _comparison(_name))

SANDBOX = SandboxedEnvironment(undefined=_Missing, keep_trailing_newline=True)
del SANDBOX.filters["random"], SANDBOX.globals["lipsum"]  # A run must be repeatable.


def render_code(code: tuple[str, ...], values: Mapping[str, str]) -> list[str]:
    """The output of each piece. They run together, so one may use what an earlier one set."""
    scope: dict[str, Any] = {}
    for name, text in sorted(values.items()):
        *parents, last = name.split(".")
        place = scope
        for parent in parents:
            if not isinstance(place.get(parent), dict):
                place[parent] = {}
            place = place[parent]
        place[last] = _structured(text)
    output, odd_names = "", tuple(name for name in values if not name.isidentifier())
    for chunk in _compiled(code, odd_names).generate(scope, _values=values):
        output += chunk
        if len(output) > _MOST_OUTPUT:
            raise OverflowError(f"it writes over {_MOST_OUTPUT:,} characters")
    return output.split(_SEAM)


@lru_cache(maxsize=256)
def _compiled(code: tuple[str, ...], odd_names: tuple[str, ...]) -> Template:
    def in_jinja(piece: str) -> str:
        found = _ONE_VARIABLE.fullmatch(piece)
        if found and found[1] in odd_names:
            return f"{{{{ _values[{found[1]!r}] }}}}"
        return f"{{{{ {found[1]} }}}}" if found and not piece.endswith("-}}") else piece

    return SANDBOX.from_string(_SEAM.join(map(in_jinja, code)))


def _structured(text: str) -> Any:
    """A JSON list or object has items and fields."""
    if text.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            value = json.loads(text, parse_float=lambda own: _as_typed(float(own), own))
            return _as_typed(value, text)
    return _Scalar(text)


def _as_typed(value: Any, text: str) -> Any:
    """The value, printed as the user wrote it: 1.10 keeps its zero, and JSON its quotes."""
    typed = _TYPED[type(value)](value)
    typed._text = text
    return typed


_TYPED = {
    kind: type(kind.__name__, (kind,), {"__str__": lambda value: value._text})
    for kind in (float, list, dict)
}
