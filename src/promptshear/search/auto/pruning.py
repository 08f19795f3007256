"""Edits that drop text, or bring dropped text back."""

import math
import random
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher

import numpy as np

from promptshear.prompts.template import Prompt
from promptshear.prompts.units import Units, blocks, shorten, words
from promptshear.search.auto.edits import Edit, becoming

_WORST_ALONE = 6
_MOST_SCATTERED = 5


def random_drops(units: Units, rng: random.Random, count: int) -> list[Edit]:
    """Stretches of every size, from one unit to all."""
    edits = []
    for _ in range(count if len(units) else 0):
        size = int(math.exp(rng.random() ** 2 * math.log(len(units) + 1)))
        first = rng.randrange(len(units) - size + 1)
        edits.append(_dropping(range(first, first + size)))
    return list(dict.fromkeys(edits))


def scattered_drops(units: Units, rng: random.Random, count: int) -> list[Edit]:
    """A few units from anywhere. They loosen a model's urge to copy its examples."""
    sizes = [min(len(units), rng.randint(1, _MOST_SCATTERED)) for _ in range(count)]
    return [_dropping(rng.sample(range(len(units)), size)) for size in sizes if size]


def paragraph_drops(prompt: Prompt, rng: random.Random, count: int) -> list[Edit]:
    """Whole paragraphs, which need not be neighbours. Half of a worked example misleads."""
    units = blocks(prompt)
    sizes = [rng.randint(1, len(units)) for _ in range(count if len(units) else 0)]
    chosen = dict.fromkeys(tuple(sorted(rng.sample(range(len(units)), n))) for n in sizes)
    return [becoming(units.without(own, units.describe(own))) for own in chosen]


def ranked_drops(worths: Sequence[float]) -> list[Edit]:
    """Given each unit's worth: the most harmful, singly and together, and the most idle."""
    harmful = np.argsort(worths, kind="stable").tolist()
    idle = np.argsort(np.abs(worths), kind="stable").tolist()
    sizes = [len(worths) // share for share in (2, 4, 8, 16)]
    groups = [order[:size] for size in sizes for order in (idle, harmful) if size > 1]
    return [_dropping(group) for group in (*groups, *([unit] for unit in harmful[:_WORST_ALONE]))]


def drops_to_fit(units: Units, order: Sequence[int], excess: float) -> Edit:
    """The first units in `order` that make up a share `excess` of the prompt's characters."""
    sizes = np.cumsum([len(units.text(unit)) + 1 for unit in order])
    return _dropping(order[: int(np.searchsorted(sizes, excess * len(units.prompt.bare))) + 1])


def returns(start: Prompt, parent: Prompt) -> list[Edit]:
    """Put back one stretch of the starting prompt."""
    old, new = words(start).pieces, words(parent).pieces
    edits = []
    for operation, first, last, place, _ in SequenceMatcher(None, old, new).get_opcodes():
        text = "".join(piece.text for piece in old[first:last]).strip()
        if operation == "delete" and text and all(p.kind == "text" for p in old[first:last]):
            parts = [*new[:place], *old[first:last], *new[place:]]
            edits.append(becoming(parent.derive(parts, f"Put back {shorten(text)!r}")))
    return edits


def _dropping(units: Iterable[int]) -> Edit:
    return Edit("", frozenset(units))
