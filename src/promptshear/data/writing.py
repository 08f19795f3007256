"""Write rows as they arrive."""

import csv
import json
import re
from collections.abc import Iterable
from typing import Any, Literal, TextIO

from promptshear.errors import UsageError
from promptshear.messages import listed

_FORMULA_START = re.compile(r"[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_PLAIN_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?")


def write_rows(
    rows: Iterable[dict[str, Any]], out: TextIO, format: Literal["csv", "jsonl"]
) -> None:
    """A CSV file takes its header from the first row, and is safe to open in a spreadsheet."""
    if format == "jsonl":
        out.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
        return
    writer = csv.writer(out, lineterminator="\n")
    header: dict[str, None] = {}
    for number, row in enumerate(rows, 1):
        if not header:
            header = dict.fromkeys(row)
            writer.writerow(map(_inert, header))
        if not row.keys() <= header.keys():
            raise UsageError(
                f"Rows from about row {number} add {listed([k for k in row if k not in header])}, "
                "which the CSV header lacks. Give every row the same columns, or write JSON Lines."
            )
        writer.writerow(_inert(row.get(column, "")) for column in header)


def _inert(cell: str) -> str:
    """Spreadsheets show a cell that starts with an apostrophe, and do not run it."""
    if _FORMULA_START.match(cell) and not _PLAIN_NUMBER.fullmatch(cell):
        cell = f"'{cell}"
    # The writer leaves a lone \r unquoted, where it would start a new row.
    return cell.replace("\r\n", "\n").replace("\r", "\n")
