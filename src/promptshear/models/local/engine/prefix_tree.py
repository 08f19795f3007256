"""Token sequences merged into prefix trees and laid out depth first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
_SPLITMIX = np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64)


@dataclass(frozen=True)
class PrefixTree:
    """Node `j` is an ancestor of node `i`, or `i` itself, exactly when `j <= i < ends[j]`."""

    tokens: Ints
    depths: Ints
    ends: Ints

    def __len__(self) -> int:
        return len(self.tokens)

    @property
    def longest(self) -> int:
        return int(self.depths.max(initial=-1)) + 1

    @property
    def leaves(self) -> Ints:
        return np.flatnonzero(self.ends == np.arange(1, len(self) + 1))

    def pieces(self, most: int) -> Iterator[tuple[PrefixTree, Ints, int]]:
        """Runs of nodes, each with the path above it, in trees of at most `most` nodes.

        Also gives each tree's nodes in this one, and how many of them are that path.
        """
        nodes, start = np.empty(0, np.int64), 0
        while start < len(self):
            above = self.ancestors(start, nodes)
            stop = min(start + most - len(above), len(self))
            nodes, start = np.concatenate([above, np.arange(start, stop)]), stop
            yield self._of(nodes), nodes, len(above)

    def leading_to(self, targets: Ints) -> tuple[PrefixTree, Ints]:
        """The paths to these nodes, and that tree's nodes in this one."""
        before = np.append(0, np.bincount(targets, minlength=len(self)).cumsum())
        nodes = np.flatnonzero(before[self.ends] > before[:-1])
        return self._of(nodes), nodes

    def fingerprints(self, paths: Sequence[Ints]) -> NDArray[np.uint64]:
        """For each node on these paths, a hash of its prefix, which is the same in any tree."""
        mixed = (self.tokens << 32 | self.depths + 1).astype(np.uint64)
        for factor in _SPLITMIX:
            mixed = (mixed ^ mixed >> np.uint64(31)) * factor
        steps = np.append(mixed, np.uint64(0))
        np.subtract.at(steps, self.ends, mixed)  # A token counts until its subtree ends.
        return steps.cumsum(dtype=np.uint64)[np.unique(np.concatenate(paths))]

    def _of(self, nodes: Ints) -> PrefixTree:
        ends = np.searchsorted(nodes, self.ends[nodes])
        return PrefixTree(self.tokens[nodes], self.depths[nodes], ends)

    def ancestors(self, node: int, among: Ints | None = None) -> Ints:
        """The path from a root to just above `node`, looked for `among` earlier nodes."""
        among = np.arange(node) if among is None else among
        return among[self.ends[among] > node]

    def path(self, node: int, above: int = -1) -> Ints:
        """From just below one of its ancestors, down to and with `node`."""
        return self.ancestors(node, np.arange(above + 1, node + 1))


def merge(
    sequences: Sequence[Ints], tails: Sequence[PrefixTree] | None = None
) -> tuple[PrefixTree, list[Ints], Ints]:
    """Merge sequences on their shared prefixes, and hang each one's tail from its last token.

    Returns the tree, each sequence's nodes, and the first node of each tail.
    """
    size = sum(map(len, sequences)) + sum(map(len, tails or ()))
    tokens, depths, ends = (np.empty(size, np.int64) for _ in range(3))
    paths = [np.empty(0, np.int64)] * len(sequences)
    tail_starts = np.zeros(len(sequences), np.int64)
    count = 0
    path = previous = np.empty(0, np.int64)
    # Any order of the bytes brings equal prefixes together.
    for index in sorted(range(len(sequences)), key=lambda i: sequences[i].tobytes()):
        sequence = sequences[index]
        shared = shared_length(previous, sequence)
        ends[path[shared:]] = count
        added = np.arange(count, count + len(sequence) - shared)
        tokens[added] = sequence[shared:]
        depths[added] = np.arange(shared, len(sequence))
        count += len(added)
        paths[index] = path = np.concatenate([path[:shared], added])
        previous = sequence
        tail_starts[index] = count
        if tails and len(tail := tails[index]):
            stop = count + len(tail)
            tokens[count:stop] = tail.tokens
            depths[count:stop] = tail.depths + len(sequence)
            ends[count:stop] = tail.ends + count
            count = stop
    ends[path] = count
    return (
        PrefixTree(tokens[:count].copy(), depths[:count].copy(), ends[:count].copy()),
        paths,
        tail_starts,
    )


def lay_side_by_side(sequences: Sequence[Ints]) -> tuple[PrefixTree, list[Ints]]:
    """Share nothing, for models in which a token also sees what follows it."""
    lengths = np.array([len(sequence) for sequence in sequences])
    stops = np.cumsum(lengths)
    depths = np.arange(stops[-1]) - np.repeat(stops - lengths, lengths)
    tree = PrefixTree(np.concatenate(sequences), depths, np.repeat(stops, lengths))
    return tree, np.split(np.arange(stops[-1]), stops[:-1])


def shared_length(first: NDArray[np.integer], second: NDArray[np.integer]) -> int:
    length = min(len(first), len(second))
    differences = np.flatnonzero(first[:length] != second[:length])
    return int(differences[0]) if len(differences) else length
