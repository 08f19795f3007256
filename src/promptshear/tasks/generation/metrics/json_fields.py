"""The share of a JSON object's fields that are right, for extraction."""

import json
import re
from contextlib import suppress
from decimal import Decimal
from typing import Any

from pydantic import Field

from promptshear.errors import UsageError
from promptshear.messages import quoted
from promptshear.tasks.generation.metrics.base import Case, Rule, Texts
from promptshear.tasks.generation.metrics.text_match import words

_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?")  # 007 is a code, not 7.


def first_object(text: str) -> dict[str, Any] | None:
    """Wherever it stands: after a greeting, or in a code fence. Numbers stay as spelt."""
    decoder = json.JSONDecoder(strict=False, parse_int=str, parse_float=str)
    if start := re.search(r'\{\s*["}]', text):
        with suppress(ValueError, RecursionError):
            return dict(decoder.raw_decode(text, start.start())[0])
    return None


class JsonFields(Rule):
    fields: Texts = Field((), description="The fields that count. By default, the reference's.")
    columns: Texts = Field((), description="Columns that hold the fields, in a reference's place.")
    whole: bool = Field(False, description="Score 1 only if every field is right.")

    @property
    def needs_reference(self) -> bool:
        return not self.columns

    @property
    def is_blind(self) -> bool:
        return False

    def reads(self, column: str) -> bool:
        return column in self.columns

    def check(self, case: Case) -> None:
        self._wanted(case)

    def score(self, case: Case) -> float:
        if (found := first_object(case.output)) is None:
            return 0
        right = [given == wanted for _, given, wanted in self._compared(found, case)] or [True]
        return all(right) if self.whole else sum(right) / len(right)

    def feedback(self, case: Case) -> str:
        if (found := first_object(case.output)) is None:
            return "The reply holds no valid JSON object."
        return "\n".join(
            f"The field {name} should be {quoted(_spelt(wanted))}, not {quoted(_spelt(given))}."
            for name, given, wanted in self._compared(found, case)
            if given != wanted
        )

    def _compared(self, found: dict[str, Any], case: Case) -> list[tuple[str, object, object]]:
        given, wanted = _leaves(found), self._wanted(case)
        # Where the reference has nothing to extract, the output must have nothing either.
        return [(name, given.get(name), wanted.get(name)) for name in wanted or given]

    def gist(self, output: str) -> object:
        found = first_object(output)
        return None if found is None else frozenset(_leaves(found).items())

    def _wanted(self, case: Case) -> dict[str, object]:
        if self.columns:
            return _leaves({name: _cell_value(case.cell(name)) for name in self.columns})
        if (reference := first_object(case.reference)) is None:
            raise UsageError(
                f"The answer {quoted(case.reference)} is not a JSON object. Correct it, or name "
                "the columns that hold the fields with --metric-option columns=…."
            )
        return _leaves({name: reference.get(name) for name in self.fields} or reference)


def _spelt(value: object) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_spelt, value))}]"
    return "null" if value is None else str(value)


def _cell_value(cell: str) -> Any:
    """A cell that holds a list or an object holds it as JSON."""
    is_nested = cell.startswith(("[", "{"))
    return ((is_nested and first_object(f'{{"cell": {cell}}}')) or {"cell": cell})["cell"]


def _leaves(document: dict[str, Any], path: str = "") -> dict[str, object]:
    leaves: dict[str, object] = {}
    for name, value in document.items():
        if isinstance(value, dict) and value:
            leaves |= _leaves(value, f"{path}{name}.")
        else:
            leaves[path + name] = _comparable(value)
    return leaves


def _comparable(value: Any) -> object:
    """Null, empty and absent are alike, and so are 2, 2.0 and "2". A list's order is ignored."""
    if value in (None, "", [], {}):
        return None
    if isinstance(value, dict):
        return tuple(sorted(_leaves(value).items(), key=repr))
    if isinstance(value, list):
        return tuple(sorted(map(_comparable, value), key=repr))
    text = str(value).strip()
    return Decimal(text) if _PLAIN_NUMBER.fullmatch(text) else " ".join(words(text))
