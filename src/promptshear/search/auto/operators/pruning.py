"""Edits that drop text, or bring dropped text back."""

import math
import random
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher

import numpy as np

from promptshear.prompts.template import Prompt
from promptshear.prompts.units import Units, blocks, shorten, words
from promptshear.search.auto.edits import Edit, becoming
from promptshear.search.auto.operators.base import Context, Operator

_MOST_SCATTERED = 5


class Drops(Operator):
    def propose(self, context: Context) -> list[Edit]:
        problem, units, parent, rng = context.problem, context.units, context.parent, context.rng
        edits = random_drops(units, rng, 60)
        order = rng.sample(range(len(units)), len(units))
        if problem.limits.max_length is not None and problem.too_long(parent) and order:
            excess = 1 - problem.limits.max_length / problem.length(parent)
            edits[:0] = [drops_to_fit(units, order, excess * more) for more in (1.15, 1.5)]
        return edits


class ScatteredDrops(Operator):
    """A few units from anywhere. They loosen a model's urge to copy its examples."""

    def propose(self, context: Context) -> list[Edit]:
        count, rng = len(context.units), context.rng
        sizes = [min(count, rng.randint(1, _MOST_SCATTERED)) for _ in range(60)]
        return [_dropping(rng.sample(range(count), size)) for size in sizes if size]


class ParagraphDrops(Operator):
    def propose(self, context: Context) -> list[Edit]:
        return paragraph_drops(context.parent, context.rng, 20)


class Returns(Operator):
    """Put back one stretch of the starting prompt."""

    def propose(self, context: Context) -> list[Edit]:
        old, new = words(context.problem.start).pieces, words(context.parent).pieces
        edits = []
        for operation, first, last, place, _ in SequenceMatcher(None, old, new).get_opcodes():
            text = "".join(piece.text for piece in old[first:last]).strip()
            if operation == "delete" and text and all(p.kind == "text" for p in old[first:last]):
                parts = [*new[:place], *old[first:last], *new[place:]]
                edits.append(becoming(context.parent.derive(parts, f"Put back {shorten(text)!r}")))
        return edits


def random_drops(units: Units, rng: random.Random, count: int) -> list[Edit]:
    """Stretches of every size, from one unit to all."""
    edits = []
    for _ in range(count if len(units) else 0):
        size = int(math.exp(rng.random() ** 2 * math.log(len(units) + 1)))
        first = rng.randrange(len(units) - size + 1)
        edits.append(_dropping(range(first, first + size)))
    return list(dict.fromkeys(edits))


def paragraph_drops(prompt: Prompt, rng: random.Random, count: int) -> list[Edit]:
    """Whole paragraphs, which need not be neighbours. Half of a worked example misleads."""
    units = blocks(prompt)
    sizes = [rng.randint(1, len(units)) for _ in range(count if len(units) else 0)]
    chosen = dict.fromkeys(tuple(sorted(rng.sample(range(len(units)), n))) for n in sizes)
    return [becoming(units.without(own, units.describe(own))) for own in chosen]


def drops_to_fit(units: Units, order: Sequence[int], excess: float) -> Edit:
    """The first units in `order` that make up a share `excess` of the prompt's characters."""
    sizes = np.cumsum([len(units.text(unit)) + 1 for unit in order])
    return _dropping(order[: int(np.searchsorted(sizes, excess * len(units.prompt.bare))) + 1])


def _dropping(units: Iterable[int]) -> Edit:
    return Edit("", frozenset(units))
