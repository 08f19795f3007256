"""Find the table in a grid of cells: below any title, between any empty columns."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from statistics import multimode

from promptshear.data.formats.records import Records
from promptshear.data.limits import check_column_count
from promptshear.data.table import Row, loose
from promptshear.errors import UsageError
from promptshear.messages import counted, listed, quoted

SAMPLE_ROWS = 100
_MOST_TITLE_ROWS = 10


def grid_records(grid: Iterable[Sequence[str]], name: str, asked: Collection[str] = ()) -> Records:
    """A first row that holds one of the `asked` names is a header, whatever else it looks like."""
    rows = iter(grid)
    sample = []
    for row in islice(rows, SAMPLE_ROWS):
        check_column_count(_filled(row), name)
        sample.append(row)
    if not any(map(_filled, sample)):
        return Records(())
    start = _header_position(sample)
    header, body = sample[start], sample[start + 1 :]
    notes = []
    first_number = start + 2
    if made_up := _missing_header(header, body, asked):
        header, body, first_number = made_up, sample[start:], start + 1
        names = listed([cell for cell in header if cell])
        notes.append(f"{name} has no header, so its columns are called {names}.")
    named = {position: cell for position, cell in enumerate(header) if cell.strip()}
    if titles := sum(1 for row in sample[:start] if _filled(row)):
        notes.append(f"Skipped {counted(titles, 'row')} above the header of {name}.")
    indexed = 0 not in named and _starts_with_row_numbers(body)
    if indexed:
        notes.append(f"Skipped the unnamed column of row numbers in {name}.")

    def records() -> Iterator[tuple[int, Row]]:
        for number, cells in enumerate(chain(body, rows), first_number):
            if len(cells) == len(named) == len(header):
                yield number, dict(zip(header, cells, strict=True))
                continue
            for position, cell in enumerate(cells):
                if position not in named and cell.strip() and not (indexed and position == 0):
                    raise UsageError(
                        f"Row {number} of {name} has {quoted(cell)} in column {position + 1}, "
                        "which has no name. Name that column in the header or, if a cell holds "
                        "the separator, put the cell in double quotes."
                    )
            yield number, {key: cells[i] if i < len(cells) else "" for i, key in named.items()}

    return Records(records(), list(named.values()), tuple(notes))


def _filled(row: Sequence[str]) -> int:
    return sum(1 for cell in row if cell.strip())


def _header_position(sample: Sequence[Sequence[str]]) -> int:
    """A title is narrower than the table, and is one cell or has a gap below it."""
    widths = [_filled(row) for row in sample]
    usual = max(multimode(width for width in widths if width))
    first = next(position for position, width in enumerate(widths) if width)
    top = widths[: first + _MOST_TITLE_ROWS + 1]
    full = next((position for position, width in enumerate(top) if width >= usual), first)
    gap = max((position for position in range(full) if not widths[position]), default=first)
    if not sample[first][0].strip() and widths[first] > 1:
        return first  # Narrow only because a column of row numbers has no name.
    return next(position for position in range(gap, full + 1) if widths[position] >= min(usual, 2))


def _missing_header(
    first: Sequence[str], body: Sequence[Sequence[str]], asked: Collection[str]
) -> list[str]:
    """Column names, if the first row is data: it has a label that recurs, beside some prose."""
    cells = {place: loose(cell) for place, cell in enumerate(first) if cell.strip()}
    if not {"text", "label", *asked}.isdisjoint(cells.values()):
        return []
    rows = [row for row in body if len(row) == len(first) and _filled(row) and row != first]
    below = {place: [loose(row[place]) for row in rows] for place in cells}
    labels = [p for p in cells if cells[p] in below[p] and len(set(below[p])) <= len(rows) * 2 / 3]
    texts = [p for p in cells if p not in labels]
    if not (labels and texts):
        return []
    text = max(texts, key=lambda place: sum(map(len, below[place])))
    if cells[text].isascii() and cells[text].isidentifier():
        return []
    names = {place: f"column {number}" for number, place in enumerate(cells, 1)} | {text: "text"}
    if len(labels) == 1:
        names[labels[0]] = "label"
    return [names.get(place, "") for place in range(len(first))]


def _starts_with_row_numbers(body: Sequence[Sequence[str]]) -> bool:
    cells = [row[0].strip() for row in body if _filled(row)]
    return bool(cells) and all(map(str.isdigit, cells)) and len(set(cells)) > len(cells) / 2
