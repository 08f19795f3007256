"""Rows of text, and where they came from."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

Row = dict[str, str]


class Schema(NamedTuple):
    """What a known format says about its columns."""

    name: str = ""
    inputs: tuple[str, ...] = ()
    answers: tuple[str, ...] = ()  # The first that is filled in is the label.


@dataclass(frozen=True)
class Table:
    """Every row has every column."""

    name: str
    columns: tuple[str, ...]
    rows: list[Row]
    numbers: list[int]  # Each row's number as the user sees it, for messages.
    notes: tuple[str, ...] = ()  # Sentences that count what was skipped or merged.
    schema: Schema = Schema()  # noqa: RUF009
    set_aside: tuple[int, ...] = ()  # The numbers of rows that could not be used.

    def with_column(self, name: str, cells: Iterable[str]) -> Table:
        rows = [row | {name: cell} for row, cell in zip(self.rows, cells, strict=True)]
        return replace(self, columns=tuple(dict.fromkeys((*self.columns, name))), rows=rows)

    def is_filled(self, column: str) -> bool:
        return column in self.columns and any(row[column].strip() for row in self.rows)


def loose(name: str) -> str:
    """The form in which names are compared: without case or stray spaces."""
    return " ".join(name.split()).casefold()
