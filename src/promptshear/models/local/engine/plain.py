"""The plain path: a model's own attention and cache, which suit any kind of layer."""

import copy
import inspect
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers.generation.utils import ALL_CACHE_NAMES

from promptshear.models.local.engine.head import read_positions
from promptshear.models.local.engine.prefix_tree import Ints, PrefixTree
from promptshear.models.local.engine.stems import plan_stems

if TYPE_CHECKING:
    from promptshear.models.local.engine.network import Network

_LEAST_FILL = 0.8  # Of a pass, the rest being padding.


class State(NamedTuple):
    """The model's own cache, after `length` tokens of each row."""

    cache: Any = None
    length: int = 0


class Branch(NamedTuple):
    """A stem that has just been read, and the sequences that go on from it."""

    state: State
    node: int  # The stem's last.
    sequences: list[int]
    reads: Ints
    logits: Tensor | None


class PlainPath:
    def __init__(self, network: Network) -> None:
        self._network = network
        arguments = inspect.signature(network.model.forward).parameters
        self._cache_argument = next((name for name in ALL_CACHE_NAMES if name in arguments), "")
        self._takes_positions = "position_ids" in arguments
        # A row's cache takes these bytes, and these more for each token. None if it cannot be
        # copied and continued, so that every sequence is read alone and in full.
        self.state_bytes: tuple[int, int] | None = None

    def logits(
        self, tree: PrefixTree, reads: Ints, columns: Ints | None
    ) -> Iterator[tuple[Ints, Tensor]]:
        unread, leaves = np.isin(np.arange(len(tree)), reads), tree.leaves
        for branch in self.branches(tree, leaves, unread, columns):
            if branch.logits is not None and len(branch.reads):
                yield branch.reads, branch.logits
            paths = [tree.path(leaves[place], branch.node) for place in branch.sequences]
            for batch in self._batches(paths, branch.state.length, unread, columns):
                state = self.copied(branch.state, len(batch)) if branch.state.length else None
                own, logits, _ = self._read(tree, batch, state, unread, columns)
                if len(own):
                    yield own, logits

    def branches(
        self,
        tree: PrefixTree,
        ends: Ints,
        unread: NDArray[np.bool_] | None = None,
        columns: Ints | None = None,
    ) -> Iterator[Branch]:
        """Read each stem. The largest comes last, so that few states are kept at a time."""
        unread = np.zeros(len(tree), bool) if unread is None else unread
        waiting = [(plan_stems(tree, ends, self.state_bytes is not None)[0], State(), -1)]
        while waiting:
            stem, state, node = waiting.pop()
            reads, logits = ends[:0], None
            if stem.length:
                path = tree.path(stem.below, node)[: stem.length - state.length]
                reads, logits, state = self._read(tree, [path], self.copied(state), unread, columns)
                node = int(path[-1])
            yield Branch(state, node, stem.sequences, reads, logits)
            waiting += [(own, state, node) for own in stem.stems]

    @torch.inference_mode()
    def forward(
        self, ids: Ints, positions: Ints, state: State | None, columns: Ints | None = None
    ) -> tuple[Tensor, State]:
        """The logits at `positions` of the flattened rows. This uses up the `state`, if any."""
        network = self._network
        cache, start = state or State()
        options: dict[str, Any] = {} if network.masked else {"use_cache": state is not None}
        if cache is not None:
            options[self._cache_argument] = cache
            if self._takes_positions:
                depths = np.tile(start + np.arange(ids.shape[1]), (len(ids), 1))
                options["position_ids"] = network.tensor(depths)
        network.use_attention()
        # Some layers need a row, even where there is nothing to read.
        read_positions.set(network.tensor(positions if len(positions) else np.zeros(1, np.int64)))
        output = network.model(input_ids=network.tensor(ids), **options)
        logits = output.logits.flatten(0, 1)
        if not network.head:
            logits = logits[positions][:, slice(None) if columns is None else columns]
        after = State(output.get(self._cache_argument), start + ids.shape[1])
        return logits[: len(positions)].float(), after

    @torch.inference_mode()
    def copied(self, state: State, rows: int = 1) -> State:
        """Of one row's state."""
        return self.kept(copy.deepcopy(state), [0] * rows)

    @torch.inference_mode()
    def kept(self, state: State, rows: list[int]) -> State:
        if state.cache is not None:
            state.cache.reorder_cache(self._network.tensor(np.array(rows)))
        return state

    def most_rows(self, length: int) -> int:
        """How many sequences of this length may be run side by side."""
        if self.state_bytes is None:
            return 1
        capacity, (fixed, growth) = self._network.capacity, self.state_bytes
        fitting = int(capacity.cache_bytes / (fixed + growth * length))
        return max(1, min(capacity.replies, fitting))

    def _batches(
        self, paths: list[Ints], above: int, unread: NDArray[np.bool_], columns: Ints | None
    ) -> Iterator[list[Ints]]:
        """Paths of like length, as many as a pass has room for."""
        network, capacity = self._network, self._network.capacity
        width = len(columns) if network.head and columns is not None else network.vocabulary
        paths = sorted(paths, key=len, reverse=True)
        while paths:
            longest = len(paths[0])
            own = paths[: min(self.most_rows(above + longest), max(1, capacity.tokens // longest))]
            counts = np.arange(1, len(own) + 1) * longest
            reads = np.cumsum([unread[path].sum() for path in own]) if network.head else counts
            is_full = np.cumsum([len(path) for path in own]) >= _LEAST_FILL * counts
            count = max(1, int(np.sum(is_full & (reads * width <= capacity.logits))))
            yield paths[:count]
            del paths[:count]

    def _read(
        self,
        tree: PrefixTree,
        paths: list[Ints],
        state: State | None,
        unread: NDArray[np.bool_],
        columns: Ints | None,
    ) -> tuple[Ints, Tensor, State]:
        """Padding comes last, where no token that is read can see it."""
        nodes = np.stack([np.pad(own, (0, len(paths[0]) - len(own)), "edge") for own in paths])
        found, positions = np.unique(nodes, return_index=True)
        reads, positions = found[unread[found]], positions[unread[found]]
        unread[reads] = False
        logits, after = self.forward(tree.tokens[nodes], positions, state, columns)
        return reads, logits, after


def bytes_in(state: State) -> int:
    """Copying finds every tensor, wherever this kind of cache keeps it."""
    copies: dict[int, Any] = {}
    copy.deepcopy(state, copies)
    return sum(own.nbytes for own in copies.values() if isinstance(own, Tensor))
