"""Find where a prompt lists all the labels in a row, as in "a, b or c"."""

import re
from collections.abc import Sequence

_GAP = r"""["'`*]*(?:,?\s+(?:or|and)\s+|\s*[,/|]\s*)["'`*]*"""


def any_label(labels: Sequence[str]) -> str:
    longest_first = sorted(labels, key=len, reverse=True)
    return rf"(?<!\w)(?:{'|'.join(map(re.escape, longest_first)) or '(?!)'})(?!\w)"


def find_lists(text: str, labels: Sequence[str]) -> list[re.Match[str]]:
    label = any_label(labels)
    runs = re.finditer(f"{label}(?:{_GAP}{label})+", text)
    return [run for run in runs if sorted(re.findall(label, run[0])) == sorted(labels)]


def in_order(text: str, order: Sequence[str]) -> str:
    """The text with each of its lists in this order.

    >>> in_order("Say a, b or c. Never a.", ["c", "a", "b"])
    'Say c, a or b. Never a.'
    """
    for found in find_lists(text, order):  # The lists keep their lengths, and so their places.
        gaps = re.split(any_label(order), found[0])[1:]
        listed = "".join(label + gap for label, gap in zip(order, gaps, strict=True))
        text = text[: found.start()] + listed + text[found.end() :]
    return text
