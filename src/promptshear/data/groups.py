"""Rows that are not independent evidence: copies, near copies, and those that share a group."""

import re
import unicodedata
from collections.abc import Hashable, Sequence

from scipy.cluster.hierarchy import DisjointSet

from promptshear.data.columns import Columns
from promptshear.data.table import Row

# Ids and numbers are pieces with a digit: 77412, #A-10/3, 2,340.50, a UUID.
_PIECE = re.compile(r"#?[a-z0-9]+(?:(?:[-_]|(?<=\d)[.,:/](?=\d))[a-z0-9]+)*|\S")
_DIGIT = re.compile(r"\d")


def input_key(row: Row, inputs: Sequence[str]) -> tuple[str, ...]:
    """Equal for rows whose inputs differ only in outer spaces or in how accents are encoded."""
    return tuple(unicodedata.normalize("NFC", row[name].strip()) for name in inputs)


def group_numbers(
    rows: Sequence[Row], columns: Columns, group: str | None = None, near: bool = True
) -> list[int]:
    """For each row, the place of the first row that it is linked to, however indirectly."""
    linked = DisjointSet(range(len(rows)))
    firsts: dict[Hashable, int] = {}
    for place, row in enumerate(rows):
        keys: list[Hashable] = [("copy", input_key(row, columns.inputs))]
        if near:
            answer = row.get(columns.label or "", "")
            keys.append((_plain(answer), *(_skeleton(row[name]) for name in columns.inputs)))
        if name := row.get(group or "", "").strip():
            keys.append(name)
        for key in keys:
            linked.merge(firsts.setdefault(key, place), place)
    numbers: dict[int, int] = {}
    return [numbers.setdefault(linked[place], place) for place in range(len(rows))]


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().strip()


def _skeleton(text: str) -> str:
    """>>> _skeleton("Order  #A-1137 is late") == _skeleton("order 52 is LATE")
    True
    """
    plain = _plain(text)
    if not _DIGIT.search(plain):  # The same result, much faster.
        return "".join(plain.split())
    return "".join("0" if _DIGIT.search(piece) else piece for piece in _PIECE.findall(plain))
