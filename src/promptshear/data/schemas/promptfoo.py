"""promptfoo's tests. The text that their assertions expect is the answer."""

import re
from collections.abc import Collection, Iterator
from functools import partial
from typing import Any

from promptshear.data.cells import cell_text
from promptshear.data.schemas.base import Flatten, ReadingNotes, Record, objects
from promptshear.data.table import Schema

EXPECTED = "__expected"
_FOLLOWED = ("equals", "contains", "icontains", "contains-any", "icontains-any")
# In a CSV file, a cell that does not start with an assertion's type is the expected text itself.
_TYPED = re.compile(
    r"""((?:not-)?(?:(?:i?contains|is|llm|context|model|rouge)-[a-z-]+|i?contains|equals|regex
    |starts-with|javascript|python|ruby|fn|eval|grade|file|similar|levenshtein|bleu|gleu|meteor
    |factuality|g-eval|answer-relevance|latency|cost|perplexity|webhook|classifier|moderation
    |select-best|word-count))(?:\([\d.]+\))?(?::(.*))?""",
    re.VERBOSE | re.DOTALL,
)


def promptfoo_reader(first: Record, named: Collection[str]) -> Flatten | None:
    has_vars = isinstance(first.get("vars"), dict) and "vars" not in named
    if not (has_vars or any(map(_is_expected, first))):
        return None
    keeps_name = EXPECTED in named or "label" in (first["vars"] if has_vars else first)
    return partial(_flatten, EXPECTED if keeps_name else "label")


def _flatten(label: str, record: Record, found: ReadingNotes) -> Record:
    nested = record.get("vars")
    variables = nested if isinstance(nested, dict) else record
    row = {k: v for k, v in variables.items() if not (_is_expected(k) or str(k).startswith("__"))}
    answers: list[str] = []
    name = found.schema.name or "promptfoo"
    for kind, value in _assertions(record):
        if answers or kind not in _FOLLOWED or str(value).startswith("file://"):
            found.skipped[f"{'further ' * (kind in _FOLLOWED)}{kind[:30]!r} assertion"] += 1
            continue
        if kind.endswith("-any"):
            answers = [cell_text(v).strip() for v in _items(value)]
        else:
            answers = [cell_text(value).strip()]
        name = name if kind == "equals" else "promptfoo-contains"
    found.schema = Schema(name, (), (label,))
    return row | {label: answers if len(answers) > 1 else "".join(answers)}


def _is_expected(key: Any) -> bool:
    return "".join(str(key).lower().split()).startswith(EXPECTED)


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else cell_text(value).split(",")


def _assertions(record: Record) -> Iterator[tuple[str, Any]]:
    for assertion in objects(record.get("assert")):
        yield str(assertion.get("type")), assertion.get("value")
    for key, value in record.items():
        if _is_expected(key) and (cell := cell_text(value).strip()):
            typed = _TYPED.fullmatch(cell)
            is_word = typed and typed[2] is None and "-" not in cell  # Such as the class "cost".
            yield (typed[1], typed[2]) if typed and not is_word else ("equals", cell)
