"""Decide which columns a model sees and which one holds the answer."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches

from promptshear.data.cells import DECODER, cell_text
from promptshear.data.schemas.base import field_at
from promptshear.data.table import Table, loose
from promptshear.errors import UsageError
from promptshear.messages import listed, quoted

_MASK = "mask"
# Surest first: "label" beside "category" is still plain.
_LABEL_NAMES = (
    {"label", "labels"},
    {"answer", "category", "class", "expected", "gold", "intent", "output", "sentiment", "target"},
    {"ideal", "answers"},
)
_ID = re.compile(r"(?i:(.*[\W_])?(id|uu?id|guid|idx|index|timestamp)|unnamed: \d+)|.*[a-z]I[dD]")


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
    chosen = placeholders or asked or table.schema.inputs
    if label is None:
        label = _evident_label(table, chosen, label_required)
    if label in placeholders:
        raise UsageError(
            f"The prompt's {{{label}}} is the label column, so the model would see the answer. "
            "Remove it from the prompt, or name another column with --label."
        )
    for name in chosen:
        if label and loose(label).startswith(f"{loose(name)}."):
            raise UsageError(
                f"The input {quoted(name)} holds the label {quoted(label)}, so the model would see "
                f"the answer. Name a field inside it instead, as in {name}.text."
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


def is_id(column: str) -> bool:
    """>>> [is_id(name) for name in ("ID", "ticket_id", "traceId", "valid")]
    [True, True, True, False]
    """
    is_class_number = loose(column).startswith(("label", "class", "category", "intent"))
    return bool(_ID.fullmatch(column)) and not is_class_number


def with_nested(table: Table, names: Iterable[str]) -> Table:
    """Add a column for each dotted path, such as `user.name`, that leads to a value in some row."""
    for name in names:
        outer, *path = name.strip().split(".")
        if path and (column := _matching(table, outer)) and not _matching(table, name):
            cells = [_nested(row[column], path) for row in table.rows]
            table = table.with_column(name.strip(), cells) if any(cells) else table
    return table


def _nested(cell: str, path: Sequence[str]) -> str:
    try:
        return cell_text(field_at(DECODER.decode(cell), *path))
    except ValueError, RecursionError:
        return ""


def with_columns(table: Table, names: Sequence[str]) -> Table:
    """Respell the columns that match `names`, apart from case and spaces, as those names."""
    table = with_nested(table, names)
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


def stated_label(table: Table) -> str | None:
    """The column that the rows' format gives as the answer."""
    filled = [column for column in table.schema.answers if table.is_filled(column)]
    return filled[0] if len(filled) == 1 or (filled and table.schema.name == "chat") else None


def _evident_label(table: Table, inputs: Sequence[str], required: bool) -> str | None:
    if len(table.columns) == 1:
        return None
    if stated := stated_label(table):
        return stated
    candidates = [column for column in table.columns if not is_id(column)]
    others = [column for column in candidates if column not in inputs]
    # A column called "label" is the label even if the prompt uses it, which is then refused.
    for names, among in zip(_LABEL_NAMES, (table.columns, others, others), strict=True):
        if named := [column for column in among if loose(column) in names]:
            return named[0] if len(named) == 1 else None
    if inputs and len(others) == 1 and required:
        return others[0] if _repeats(table, others[0]) else None
    if len(candidates) == 2:
        repeating = [column for column in candidates if _repeats(table, column)]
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
    used = list(filter(table.is_filled, others))
    texts = [column for column in used if not is_id(column)]
    used = texts if len(texts) == 1 else used
    if not used:
        raise UsageError(f"There is no input in {table.name}. Add a column of text for the model.")
    if len(used) > 1:
        raise UsageError(
            f"Cannot tell which columns of {table.name} the model should see: {listed(used)}. "
            "Name each with --input COLUMN, or as {COLUMN} in the prompt."
        )
    return used[0]
