"""Give each class one spelling, and refuse rows that cannot be learnt from."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from promptshear.data.columns import Columns
from promptshear.data.groups import input_key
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
    check_filled(table, columns)
    typed = Counter(row[label] for row in table.rows)
    spellings = _commonest(typed) if known is None else {_class_key(name): name for name in known}
    classes = tuple(sorted(spellings.values()))
    canonical = {}
    for text in typed:
        if _class_key(text) not in spellings:
            raise UsageError(
                f"Row {_first_number(table, label, text)} of {table.name} has the label "
                f"{quoted(text)}, which is not one of {listed(classes)}. Correct or remove the row."
            )
        canonical[text] = spellings[_class_key(text)]
    changed = [text for text in typed if canonical[text] != text]
    if not changed:
        return table, classes
    note = (
        f"Respelt {counted(sum(typed[text] for text in changed), 'label')} in {table.name}, "
        f"such as {quoted(changed[0])} as {quoted(canonical[changed[0]])}."
    )
    rows = [row | {label: canonical[row[label]]} for row in table.rows]
    return replace(table, rows=rows, notes=(*table.notes, note)), classes


def check_filled(table: Table, columns: Columns) -> None:
    """Refuse a row with no label, or with nothing in any of its inputs."""
    needed = {"input": columns.inputs, "label": () if columns.label is None else (columns.label,)}
    for role, names in needed.items():
        empty = [
            number
            for number, row in zip(table.numbers, table.rows, strict=True)
            if names and not any(row[name].strip() for name in names)
        ]
        if empty:
            others = f", like {counted(len(empty) - 1, 'later row')}" if empty[1:] else ""
            raise UsageError(
                f"Row {empty[0]} of {table.name} has no {role} in {listed(names)}{others}. "
                "Fill it in, or remove the row."
            )


def check_trainable(table: Table, columns: Columns) -> None:
    """Refuse a table, with clean labels, on which no classifier can be searched and tested."""
    label = _label(columns)
    check_filled(table, columns)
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
    if lone := [name for name, size in sizes.items() if size == 1]:
        others = f" The same goes for {listed(lone[1:], most=5)}." if lone[1:] else ""
        raise UsageError(
            f"Row {_first_number(table, label, lone[0])} of {table.name} is the only one "
            f"labelled {quoted(lone[0])}. Correct its label, add more such rows, or remove it."
            + others
            + (f" {not_classes}" if len(lone) > len(sizes) / 2 else "")
        )
    first: dict[tuple[str, ...], tuple[int, str]] = {}
    for number, row in zip(table.numbers, table.rows, strict=True):
        earlier, name = first.setdefault(input_key(row, columns.inputs), (number, row[label]))
        if name != row[label]:
            raise UsageError(
                f"Rows {earlier} and {number} of {table.name} have the same input but the labels "
                f"{quoted(name)} and {quoted(row[label])}. Correct or remove one."
            )


def _label(columns: Columns) -> str:
    if columns.label is None:
        raise UsageError("The rows need a label column. Name it with --label COLUMN.")
    return columns.label


def _class_key(text: str) -> str:
    """The same for `Yes`, ` yes` and `yes.`, and for `1` and `1.0`."""
    key = loose(unicodedata.normalize("NFKC", text))
    key = key.removesuffix(".") if key[-2:-1].isalnum() else key
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(key)) else key


def _commonest(typed: Counter[str]) -> dict[str, str]:
    trimmed: Counter[str] = Counter()
    for text, count in typed.items():
        trimmed[" ".join(text.split())] += count
    # Later entries win. Ties go to the plainest, so that the order of the rows does not matter.
    ranked = sorted(trimmed, key=lambda text: (trimmed[text], text.isascii(), -len(text), text))
    return {_class_key(text): text for text in ranked}


def _first_number(table: Table, label: str, text: str) -> int:
    return next(n for n, row in zip(table.numbers, table.rows, strict=True) if row[label] == text)
