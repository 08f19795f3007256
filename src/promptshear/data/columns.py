"""Decide which columns a model sees and which one holds the answer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches

from promptshear.data.table import Table, loose
from promptshear.errors import UsageError
from promptshear.messages import listed, quoted

_MASK = "mask"
# Surest first: "label" beside "category" is still plain.
_LABEL_NAMES = (
    {"label", "labels"},
    {"answer", "category", "class", "expected", "gold", "intent", "output", "sentiment", "target"},
)


@dataclass(frozen=True)
class Columns:
    inputs: tuple[str, ...]
    label: str | None


def find_columns(
    table: Table,
    *,
    braced: Sequence[str] = (),
    inputs: Sequence[str] = (),
    label: str | None = None,
    label_required: bool = True,
) -> Columns:
    """Inputs are the prompt's placeholders, else `inputs`, else the only other column.

    `braced` is every {name} in the prompt. Names in the result are spelt as the table has them.
    """
    if label is not None:
        label = _column(table, label, "Correct --label.")
    asked = tuple(dict.fromkeys(_column(table, name, "Correct --input.") for name in inputs))
    placeholders = _placeholders(table, braced)
    if placeholders and (unused := [name for name in asked if name not in placeholders]):
        raise UsageError(
            f"--input names {listed(unused)}, which the prompt does not use. Add "
            f"{{{unused[0]}}} to the prompt, or leave out --input."
        )
    chosen = placeholders or asked
    if label is None:
        label = _evident_label(table, chosen, label_required)
    if label in placeholders:
        raise UsageError(
            f"The prompt's {{{label}}} is the label column, so the model would see the answer. "
            "Remove it from the prompt, or name another column with --label."
        )
    if label in asked:
        raise UsageError(
            f"{quoted(label)} is both an input and the label. Change --input or --label."
        )
    if label is None and label_required:
        raise UsageError(
            f"Cannot tell which column of {table.name} is the label: it has "
            f"{listed(table.columns)}. Name it with --label COLUMN"
            + (", after adding it." if len(table.columns) <= max(len(chosen), 1) else ".")
        )
    return Columns(chosen or (_only_input(table, label),), label)


def with_columns(table: Table, names: Sequence[str]) -> Table:
    """Respell the columns that match `names`, apart from case and spaces, as those names."""
    renamed: dict[str, str] = {}
    for name in names:
        column = _column(table, name, "Add or rename that column.")
        if renamed.setdefault(column, name) != name:
            raise UsageError(
                f"{quoted(renamed[column])} and {quoted(name)} both name the column "
                f"{quoted(column)}. Spell it one way."
            )
    columns = tuple(renamed.get(column, column) for column in table.columns)
    if columns == table.columns:
        return table
    rows = [{renamed.get(key, key): cell for key, cell in row.items()} for row in table.rows]
    return replace(table, columns=columns, rows=rows)


def _matching(table: Table, name: str) -> str | None:
    wanted = loose(name)
    return next((column for column in table.columns if loose(column) == wanted), None)


def _column(table: Table, name: str, fix: str) -> str:
    column = _matching(table, name)
    if column is None:
        raise UsageError(
            f"There is no column {quoted(name)} in {table.name}, which has "
            f"{listed(table.columns)}. {fix}"
        )
    return column


def _placeholders(table: Table, braced: Sequence[str]) -> tuple[str, ...]:
    names = [name for name in dict.fromkeys(braced) if name != _MASK]
    found = {name: _matching(table, name) for name in names}
    for name, column in found.items():
        if column is None and (meant := _near_miss(table, name)):
            raise UsageError(
                f"The prompt's {{{name}}} is not a column of {table.name}. Write {{{meant}}} "
                "or, if it is meant as text, reword it."
            )
    return tuple(dict.fromkeys(column for column in found.values() if column is not None))


def _near_miss(table: Table, name: str) -> str | None:
    if any(mark in name for mark in "\"':,|"):  # JSON, or a list of choices.
        return None
    columns = {loose(column): column for column in table.columns}
    close = get_close_matches(loose(name), columns, n=1, cutoff=0.75)
    return columns[close[0]] if close else None


def _evident_label(table: Table, inputs: Sequence[str], required: bool) -> str | None:
    if len(table.columns) == 1:
        return None
    others = [column for column in table.columns if column not in inputs]
    # A column called "label" is the label even if the prompt uses it, which is then refused.
    for names, among in zip(_LABEL_NAMES, (table.columns, others), strict=True):
        if named := [column for column in among if loose(column) in names]:
            return named[0] if len(named) == 1 else None
    if inputs and len(others) == 1 and required:
        return others[0] if _repeats(table, others[0]) else None
    if len(table.columns) == 2:
        repeating = [column for column in table.columns if _repeats(table, column)]
        if len(repeating) == 1 and repeating[0] in others:
            _check_is_header(table, repeating[0])
            return repeating[0]
    return None


def _check_is_header(table: Table, label: str) -> None:
    if any(loose(row[label]) == loose(label) for row in table.rows):
        raise UsageError(
            f"The header of {table.name} looks like a row: {quoted(label)} is also a label. Add a "
            "first row that names the columns or, if it is the header, give --label."
        )


def _repeats(table: Table, column: str) -> bool:
    """Whether a column has few enough values to be classes."""
    values = [loose(row[column]) for row in table.rows if row[column].strip()]
    return 0 < len(set(values)) <= len(values) / 2


def _only_input(table: Table, label: str | None) -> str:
    others = [column for column in table.columns if column != label]
    used = [column for column in others if any(row[column].strip() for row in table.rows)]
    if not used:
        raise UsageError(f"There is no input in {table.name}. Add a column of text for the model.")
    if len(used) > 1:
        raise UsageError(
            f"Cannot tell which columns of {table.name} the model should see: {listed(used)}. "
            "Name each with --input COLUMN, or as {COLUMN} in the prompt."
        )
    return used[0]
