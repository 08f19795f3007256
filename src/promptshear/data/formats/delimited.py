"""CSV and TSV, with any usual separator."""

import csv
import re
from collections import Counter, deque
from collections.abc import Collection, Iterator
from itertools import dropwhile, islice

from promptshear.data.formats.grid import SAMPLE_ROWS, grid_records
from promptshear.data.formats.records import Records
from promptshear.data.limits import MAX_CELL_CHARACTERS, MAX_COLUMNS, too_long
from promptshear.data.text import TextFile
from promptshear.errors import UsageError

_SEPARATORS = "\t,;|"
_NO_SEPARATOR = "\x1f"  # In a file of one column, commas are text.


def delimited_records(file: TextFile, named: Collection[str] = ()) -> Records:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    return grid_records(_rows(file), str(file.path), named)


def _rows(file: TextFile) -> Iterator[list[str]]:
    # csv.Sniffer is misled by titles and by punctuation in prose.
    fit, separator = max(
        ((_fit(file, separator), separator) for separator in _SEPARATORS), key=lambda pair: pair[0]
    )
    if not fit:
        separator = _NO_SEPARATOR
    quote = "'" if _is_single_quoted(file, separator) else '"'
    # Many programs write TSV without quoting, so that a quotation mark is text.
    literal = separator == "\t" and not _is_well_quoted(file, separator, quote)
    reader = csv.reader(
        file.lines(),
        delimiter=separator,
        quotechar=quote,
        quoting=csv.QUOTE_NONE if literal else csv.QUOTE_MINIMAL,
        skipinitialspace=_is_spaced(file, separator),
        strict=True,
    )
    number, lines = 1, 0
    try:
        for row in reader:
            yield row
            number, lines = number + 1, reader.line_num
    except csv.Error as error:
        place = f"Row {number} of {file.path}"
        if "field limit" in str(error):
            may_run_on = reader.line_num > lines + 1
            raise too_long(place + " has an unclosed quotation mark, or" * may_run_on) from None
        raise UsageError(
            f"{place} has a stray or unclosed quotation mark. Put the whole cell in double "
            'quotes, and write each one inside it twice ("").'
        ) from None


def _fit(file: TextFile, separator: str, quote: str = '"', strict: bool = False) -> float:
    """The share of the first rows that this separator cuts to one width, or 0 if it is unfit."""
    rows = csv.reader(file.lines(), delimiter=separator, quotechar=quote, strict=strict)
    cut = []
    try:
        for row in islice(rows, SAMPLE_ROWS):
            if "".join(row).strip():
                cut.append(row[: MAX_COLUMNS + 1])
    except csv.Error:
        if strict:  # Otherwise a cell is too long, and the rows above it must decide.
            return 0.0
    widths = Counter(len(row) for row in cut if len(row) > 1)
    if not widths:
        return 0.0
    [(width, count)] = widths.most_common(1)
    below = list(dropwhile(lambda row: len(row) != width, cut))
    # Under a line of one cell, only an even table shows that line to be a title.
    even = len(below) > 1 and count >= 0.9 * len(below)
    if len(cut[0]) == 1 and (not even or _reads_as_prose(below, width)):
        return 0.0
    return count / len(cut)


def _reads_as_prose(rows: list[list[str]], width: int) -> bool:
    return all(row[1].startswith(" ") for row in rows if len(row) == width)


def _is_spaced(file: TextFile, separator: str) -> bool:
    """Whether the header is typed as `text, label`, so that the space belongs to the separator."""
    line = next((line for line in islice(file.lines(), SAMPLE_ROWS) if separator in line), "")
    return 0 < line.count(separator) == line.count(f"{separator} ")


def _is_single_quoted(file: TextFile, separator: str) -> bool:
    """Whether the header is, or some cell is and the table is then more even."""
    edge = re.escape(separator)
    cell = re.compile(rf"(?:^|{edge}) ?'(?:[^']|'')*+'(?:{edge}|$)")
    lines = (line for line in islice(file.lines(), SAMPLE_ROWS) if separator in line)
    quoted = [bool(cell.search(line)) for line in lines]
    if not any(quoted):
        return False
    single, double = (_fit(file, separator, quote, strict=True) for quote in "'\"")
    return single > double or (quoted[0] and single == double)


def _is_well_quoted(file: TextFile, separator: str, quote: str) -> bool:
    # Read literally, a quoted line break would fail above the cell that is really too long.
    lines = (line if len(line) < MAX_CELL_CHARACTERS else "\n" for line in file.lines())
    try:
        deque(csv.reader(lines, delimiter=separator, quotechar=quote, strict=True), maxlen=0)
    except csv.Error:
        return False
    return True
