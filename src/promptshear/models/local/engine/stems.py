"""Which shared prefixes the plain path reads once. This plan also prices the work."""

from dataclasses import dataclass, field

import numpy as np

from promptshear.models.local.engine.prefix_tree import Ints, PrefixTree

_LEAST_SAVED = 64  # Tokens. A stem takes a pass of its own, and splits the batches below it.


@dataclass
class Stem:
    """A prefix that is read once. What follows it starts from a copy of the model's cache."""

    length: int
    below: int  # A node whose path begins with this prefix.
    sequences: list[int] = field(default_factory=list)  # Those under no longer stem.
    stems: list[Stem] = field(default_factory=list)  # Those with the most sequences first.


def plan_stems(tree: PrefixTree, ends: Ints, share: bool) -> tuple[Stem, int]:
    """For sequences that end at these nodes: the empty stem, and how many tokens are computed."""
    order = np.argsort(ends, kind="stable")
    ends = ends[order]
    lengths = tree.depths[ends] + 1
    root, tokens = Stem(0, 0), int(lengths.sum())
    if not share or len(ends) < 2:
        root.sequences = order.tolist()
        return root, tokens
    # What each sequence shares with the next. Each keeps its last token, to be read there.
    between = np.minimum.reduceat(np.append(tree.depths, tree.longest), ends + 1)[:-1]
    between[ends[1:] == ends[:-1]] = tree.longest
    shared = np.minimum(between, np.minimum(lengths[1:], lengths[:-1]) - 1)
    groups = [(root, 0, len(ends))]
    while groups:
        stem, first, stop = groups.pop()
        if stop - first == 1:
            stem.sequences.append(int(order[first]))
            continue
        length = int(shared[first : stop - 1].min())
        if (saved := (stop - first - 1) * (length - stem.length)) >= _LEAST_SAVED:
            stem.stems.append(longer := Stem(length, int(ends[first])))
            stem, tokens = longer, tokens - saved
        cuts = (first + 1 + np.flatnonzero(shared[first : stop - 1] == length)).tolist()
        parts = zip([first, *cuts], [*cuts, stop], strict=True)
        groups += sorted(((stem, *part) for part in parts), key=lambda own: own[2] - own[1])
    return root, tokens
