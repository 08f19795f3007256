"""Rows of text, and where they came from."""

from dataclasses import dataclass

Row = dict[str, str]


@dataclass(frozen=True)
class Table:
    """Every row has every column."""

    name: str
    columns: tuple[str, ...]
    rows: list[Row]
    numbers: list[int]  # Each row's number as the user sees it, for messages.
    notes: tuple[str, ...] = ()  # Sentences that count what was skipped or merged.


def loose(name: str) -> str:
    """The form in which names are compared: without case or stray spaces."""
    return " ".join(name.split()).casefold()
