"""Build tables from any reader's records."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from promptshear.data import limits
from promptshear.data.cells import cell_text, is_blank
from promptshear.data.formats.records import Records
from promptshear.data.schemas.base import Flatten, ReadingNotes
from promptshear.data.schemas.registry import reader_for
from promptshear.data.table import Row, Table, loose
from promptshear.errors import UsageError
from promptshear.messages import counted, quoted


def assemble(
    records: Records, name: str, size: int, whole: bool = False, named: Collection[str] = ()
) -> Iterator[Table]:
    """Tables of 1 to `size` rows each. With `whole`, no row is skipped and there may be none."""
    header = _Header(name)
    _Header(name).add(records.header)  # A row's own keys would hide two columns of one name.
    rows: list[Row] = []
    numbers: list[int] = []
    notes = records.notes
    found = ReadingNotes()
    skipped = found.skipped
    flatten: Flatten | None = None

    def piece() -> Table:
        columns = tuple(header.columns.values())
        filled = [
            row if len(row) == len(columns) else dict.fromkeys(columns, "") | row for row in rows
        ]
        counts = [f"Skipped {counted(count, kind)} in {name}." for kind, count in skipped.items()]
        return Table(name, columns, filled, numbers, (*notes, *counts), found.schema)

    for number, record in records.rows:
        if not whole and _repeats_header(record):  # Files joined end to end.
            skipped["repeated header"] += 1
            continue
        if _has_content(record):
            flatten = flatten or reader_for(record, named)
            try:
                record = flatten(record, found)
            except RecursionError:
                raise limits.too_deep(f"Row {number} of {name}") from None
        elif isinstance(record, dict | Mapping | None) and not whole:
            skipped["empty row"] += 1
            continue
        row = _row(record, number, header)
        # Held until now, so that the last piece can count the empty rows after it.
        if len(rows) >= size:
            yield piece()
            rows, numbers, notes = [], [], ()
            skipped.clear()
        rows.append(row)
        numbers.append(number)
    if whole and not rows:
        return
    if not rows:
        raise UsageError(f"There are no rows in {name}. Give column names and at least one row.")
    yield piece()


def _has_content(record: Any) -> bool:
    return isinstance(record, dict | Mapping) and not all(map(is_blank, record.values()))


def _repeats_header(record: Any) -> bool:
    cells = record.items() if isinstance(record, dict | Mapping) else {}.items()
    return len(cells) > 1 and all(
        isinstance(c, str) and c.split() == str(k).split() for k, c in cells
    )


class _Header:
    """The columns met so far. Keys that differ only in case or spaces are one column."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.columns: dict[str, str] = {}  # By loose name.
        self.by_key: dict[Any, str] = {}

    def add(self, keys: Iterable[Any]) -> None:
        seen = set()
        for key in keys:
            spelling = " ".join(str(key).split())
            column = self.by_key[key] = self.columns.setdefault(loose(spelling), spelling)
            if column in seen:
                raise UsageError(
                    f"Two columns of {self.source} are named {quoted(column)}. Rename one or, "
                    "if the header is missing, add a first row that names the columns."
                )
            seen.add(column)
            limits.check_column_count(len(self.columns), self.source)


def _row(record: Any, number: int, header: _Header) -> Row:
    if record is None:
        return {}
    if not isinstance(record, dict | Mapping):
        raise UsageError(
            f"Row {number} of {header.source} has no column names. Give each row as an object, "
            'such as {"text": "…", "label": "…"}.'
        )
    if not record.keys() <= header.by_key.keys():
        header.add(record)
    row = {}
    for key, value in record.items():
        column = header.by_key[key]
        try:
            text = row[column] = cell_text(value)
            if not text.isascii():
                text.encode()  # JSON can spell half an emoji, which no tokenizer accepts.
        except RecursionError:
            raise limits.too_deep(_place(number, column, header)) from None
        except TypeError, UnicodeError:
            raise UsageError(
                f"{_place(number, column, header)} holds bytes or a broken character. "
                "Make it text, or remove it."
            ) from None
        if len(text) > limits.MAX_CELL_CHARACTERS:
            raise limits.too_long(_place(number, column, header))
    if len(row) < len(record):
        header.add(record)  # Names the clash.
    return row


def _place(number: int, column: str, header: _Header) -> str:
    return f"Row {number} of {header.source}, column {quoted(column)},"
