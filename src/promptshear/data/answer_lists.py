"""Cells that hold several answers: a list of right ones, or a set of labels."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from promptshear.data.cells import DECODER, cell_text
from promptshear.data.table import loose

SEPARATORS = ";|,"
_DECIMAL = re.compile(r"\d+,\d+")  # A rating of 1,5 is not the labels 1 and 5.
_PYTHON_LIST = re.compile(r"\[(?:'[^'\\]*',? ?)+\]")  # As pandas writes a list to CSV.


def as_list(cell: str) -> list[str] | None:
    """The items of a list of plain values, or of Label Studio's {"choices": […]}."""
    cell = cell.strip()
    if _PYTHON_LIST.fullmatch(cell):
        return cell.split("'")[1::2]
    if cell.startswith(("[", '{"choices":')):
        with suppress(ValueError, RecursionError):
            items = DECODER.decode(cell)
            items = items["choices"] if isinstance(items, dict) and len(items) == 1 else items
            if isinstance(items, list) and all(isinstance(item, str | bool) for item in items):
                return [cell_text(item) for item in items]
    return None


def members(cell: str, separator: str = "") -> list[str]:
    """>>> members('["a", "b"]'), members("a; b", ";"), members("a; b")
    (['a', 'b'], ['a', 'b'], ['a; b'])
    """
    items = as_list(cell)
    if items is None:
        items = cell.split(separator) if separator else [cell]
    return [item.strip() for item in items if item.strip()]


def label_separator(cells: Iterable[str]) -> str:
    """What joins labels, if two rows show it. A class such as "Toys, Games" is no evidence.

    A row shows it if its labels each occur alone, or occur together in another order.
    """
    counts = Counter(loose(cell) for cell in cells if not _DECIMAL.fullmatch(cell))
    for separator in SEPARATORS:
        joined = {cell: tuple(members(cell, separator)) for cell in counts if separator in cell}
        orders = Counter(frozenset(labels) for labels in set(joined.values()))
        shown = sum(
            counts[cell]
            for cell, labels in joined.items()
            if labels[1:] and (orders[frozenset(labels)] > 1 or all(n in counts for n in labels))
        )
        if shown >= 2:
            return separator
    return ""
