"""JSON and JSON Lines, told apart by content since their suffixes are often swapped."""

import json
import sys
from collections.abc import Iterator
from itertools import islice
from typing import Any

from promptshear.data.cells import DECODER
from promptshear.data.formats.records import Records
from promptshear.data.limits import too_deep
from promptshear.data.text import TextFile
from promptshear.errors import UsageError
from promptshear.messages import listed


def json_records(file: TextFile) -> Records:
    name = str(file.path)
    # A whole JSON document may be one line.
    longest = sys.maxsize - 1
    if file.path.suffix.lower() in (".jsonl", ".ndjson"):
        lines = file.lines()
    else:
        lines = file.lines(longest)
    opening = list(islice(filter(str.strip, lines), 2))
    if not opening:
        return Records(())
    first = opening[0].strip()
    if len(opening) == 2 and first.startswith("{") and not first.endswith(("{", "[", ",")):
        return Records(_line_records(file))
    return document_records(_parse("".join(file.lines(longest)), name, 1), name)


def _line_records(file: TextFile) -> Iterator[tuple[int, Any]]:
    name = str(file.path)
    for number, line in enumerate(file.lines(), 1):
        yield number, _parse(line.rstrip(), name, number) if line.strip() else {}


def _parse(text: str, name: str, first_line: int) -> Any:
    try:
        return DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise UsageError(
            f"Line {first_line + error.lineno - 1} of {name} is not valid JSON at character "
            f"{error.colno} ({error.msg}). Give a list of objects, or one object per line."
        ) from None
    except RecursionError:
        raise too_deep(f"The value from line {first_line} of {name}") from None


def document_records(document: Any, name: str) -> Records:
    if isinstance(document, list):
        return Records(enumerate(document, 1))
    if not isinstance(document, dict):
        raise UsageError(f"{name} holds a single value. Give a list of objects, one per row.")
    if _is_list_of_objects(document.get("tests")):  # A promptfoo config.
        ignored = (f"Skipped the defaultTest of {name}.",) if "defaultTest" in document else ()
        return Records(enumerate(document["tests"], 1), (), ignored)
    tables = [key for key, value in document.items() if _is_list_of_objects(value)]
    if len(tables) > 1:
        raise UsageError(
            f"{name} holds several lists of rows: {listed(tables)}. Save each in its own file."
        )
    if tables and not _is_conversation(document[tables[0]]):
        return Records(enumerate(document[tables[0]], 1))
    values = [] if tables else list(document.values())
    if values and all(isinstance(value, list) for value in values):
        return column_records(document, name)
    if values and all(isinstance(value, dict) for value in values):
        return _keyed_records(document)
    return Records([(1, document)])


def column_records(columns: Any, name: str) -> Records:
    """Rows from a mapping of each column's name to its values."""
    lengths = {len(v) if isinstance(v, list | tuple) else None for v in columns.values()}
    if len(lengths) != 1 or None in lengths:
        raise UsageError(
            f"The columns of {name} are not lists of one length. Give a list of rows, such as "
            '[{"text": "…", "label": "…"}].'
        )
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    return Records(enumerate(rows, 1))


def _keyed_records(document: dict[str, dict[str, Any]]) -> Records:
    """Either rows by id, or columns of values by row number, which is what pandas saves."""
    keys = dict.fromkeys(key for inner in document.values() for key in inner)
    if not all(map(str.isdigit, keys)):
        return Records(enumerate(document.values(), 1))
    rows = ({column: cells.get(key) for column, cells in document.items()} for key in keys)
    return Records(enumerate(rows, 1))


def _is_conversation(objects: list[dict[str, Any]]) -> bool:
    """In a log of one line, the messages are not the rows."""
    return objects[0].keys() >= {"role", "content"}


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)
