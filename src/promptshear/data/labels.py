"""Give each class one spelling, and refuse classes that cannot be learnt."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from promptshear.data.answer_lists import as_list
from promptshear.data.columns import Columns
from promptshear.data.limits import MAX_CLASSES
from promptshear.data.table import Table, loose
from promptshear.errors import UsageError
from promptshear.messages import counted, listed, quoted

_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")


def clean_labels(
    table: Table, columns: Columns, known: Sequence[str] | None = None
) -> tuple[Table, tuple[str, ...]]:
    """The table with each label in its commonest (or `known`) spelling, and the sorted classes."""
    label = _label(columns)
    typed = Counter(row[label] for row in table.rows)
    spelt = spellings(typed.elements()) if known is None else {class_key(n): n for n in known}
    classes = tuple(sorted(spelt.values()))
    canonical = {text: spelt[class_key(text)] for text in typed}
    changed = [text for text in typed if canonical[text] != text]
    if not changed:
        return table, classes
    note = (
        f"Respelt {counted(sum(typed[text] for text in changed), 'label')} in {table.name}, "
        f"such as {quoted(changed[0])} as {quoted(canonical[changed[0]])}."
    )
    rows = [row | {label: canonical[row[label]]} for row in table.rows]
    return replace(table, rows=rows, notes=(*table.notes, note)), classes


def check_trainable(table: Table, columns: Columns) -> None:
    """Refuse a table, with clean labels, on which no classifier can be searched and tested."""
    label = _label(columns)
    sizes = Counter(row[label] for row in table.rows)
    place = f"The column {quoted(label)} of {table.name}"
    not_classes = "If the answers are free text, use --task generate; otherwise check --label."
    if len(sizes) < 2:
        raise UsageError(
            f"{place} has only one class, {listed(list(sizes))}. Add rows of another class, or "
            "check --label."
        )
    if len(sizes) > MAX_CLASSES:
        raise UsageError(
            f"{place} has {len(sizes):,} classes, and the limit is {MAX_CLASSES:,}. {not_classes}"
        )


def _label(columns: Columns) -> str:
    if columns.label is None:
        raise UsageError("The rows need a label column. Name it with --label COLUMN.")
    return columns.label


def class_key(text: str) -> str:
    """The same for `Yes`, ` yes`, `yes.` and `["yes"]`, and for `1` and `1.0`."""
    key = loose(unicodedata.normalize("NFKC", _unwrapped(text)))
    key = key.removesuffix(".") if key[-2:-1].isalnum() else key
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(key)) else key


def spellings(labels: Iterable[str]) -> dict[str, str]:
    """Each class's commonest spelling, by its key."""
    trimmed: Counter[str] = Counter()
    for text, count in Counter(labels).items():
        trimmed[" ".join(_unwrapped(text).split())] += count
    # Later entries win. Ties go to the plainest, so that the order of the rows does not matter.
    ranked = sorted(trimmed, key=lambda text: (trimmed[text], text.isascii(), -len(text), text))
    return {class_key(text): text for text in ranked}


def _unwrapped(text: str) -> str:
    items = as_list(text)
    return items[0] if items and len(items) == 1 else text
