"""Rows as the user gave them, for their own functions. A table's cells are only their text."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from os import PathLike
from typing import Any

from pydantic_core import to_jsonable_python

from promptshear.data.assembly import assemble
from promptshear.data.cells import cell_text
from promptshear.data.reading import Source, read_records
from promptshear.data.table import Row, Table, loose

ORIGINAL = "<row>"  # The column that holds the whole row as JSON, or else a reference to it.
_REFERENCE = "#"
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")  # In an object's text. It differs in every process.


class OriginalRows:
    """A run folder holds a row that JSON gives back exactly. Any other stays in memory, here."""

    def __init__(self) -> None:
        self._objects: dict[str, Any] = {}

    def read(self, source: Source, encoding: str | None = None) -> Table:
        """With the column `ORIGINAL`. No known format is taken apart."""
        records, name = read_records(source, encoding)
        given = dict(records.rows)
        cells = {number: _cells(row) for number, row in given.items()}
        named = {loose(str(column)) for own in cells.values() for column in own}
        [table] = assemble(records._replace(rows=cells.items()), name, len(cells), named=named)
        is_file = isinstance(source, str | PathLike)
        keys = [self._key(given[n], cells[n], is_file) for n in table.numbers]
        return table.with_column(ORIGINAL, keys)

    def __getitem__(self, key: str) -> Any:
        """A dict is copied, so that a function which changes it affects no other call."""
        if not key.startswith(_REFERENCE):
            return json.loads(key)
        row = self._objects[key]
        return dict(row) if type(row) is dict else row

    def has_all(self, rows: Iterable[Row]) -> bool:
        keys = (row[ORIGINAL] for row in rows)
        return all(key in self._objects for key in keys if key.startswith(_REFERENCE))

    def _key(self, row: Any, cells: Row, is_file: bool) -> str:
        with suppress(TypeError, ValueError, RecursionError):
            if is_file:
                return cell_text(row)
            if repr(json.loads(text := json.dumps(row))) == repr(row):
                return text
        text = _ADDRESS.sub("", ascii(cells))
        key = _REFERENCE + hashlib.sha256(text.encode()).hexdigest()[:16]
        while key in self._objects:  # Two objects may read alike.
            key = _REFERENCE + hashlib.sha256(key.encode()).hexdigest()[:16]
        self._objects[key] = row
        return key


def value_text(value: Any) -> str:
    """Any Python value as text: JSON where it has fields or items."""
    try:
        is_structured = hasattr(value, "__dataclass_fields__") or hasattr(value, "model_dump")
        text = cell_text(to_jsonable_python(value, fallback=str) if is_structured else value)
    except TypeError, ValueError, RecursionError:
        digest = hashlib.sha256(repr(value).encode(errors="replace")).hexdigest()[:12]
        text = f"<{type(value).__name__} {digest}>"
    return text.encode(errors="replace").decode()


def _cells(row: Any) -> Row:
    if row is None:
        return {}
    if hasattr(row, "items") and callable(row.items):
        fields: Mapping[Any, Any] = dict(row.items())
    elif hasattr(row, "_asdict"):
        fields = row._asdict()
    else:
        fields = getattr(row, "__dict__", None) or {"input": row}
    return {name: value_text(value) for name, value in fields.items()}
