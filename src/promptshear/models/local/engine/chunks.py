"""Attention plans for the tokens of one forward pass."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from itertools import groupby
from queue import SimpleQueue

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from promptshear.models.local.engine.prefix_cache import PrefixCache
from promptshear.models.local.engine.prefix_tree import Ints, PrefixTree
from promptshear.models.local.engine.sdpa import mix

_CPU_PAIRS = 2**16  # Of queries and keys in one call, so that their scores stay in the cache.


class TreeChunk:
    """Some `nodes` of a causal tree, in order. The keys of all that they see are in `slots`.

    Nodes that are near in depth-first order have most ancestors in common, so each small block of
    queries attends only to its own. Without a `cache`, the chunk is the whole tree.
    """

    def __init__(
        self,
        tree: PrefixTree,
        nodes: Ints,
        device: torch.device,
        cache: tuple[PrefixCache, Ints] | None = None,
        previous: TreeChunk | None = None,
    ) -> None:
        self._cache = cache[0] if cache else None
        slots = cache[1] if cache else nodes
        self._slots = torch.from_numpy(slots[nodes]).to(device)
        # The previous chunk may still be running. It says when it has written each layer.
        self._awaited = previous._written if previous else None
        self._written: SimpleQueue[bool] = SimpleQueue()
        self._seen: Ints = previous._seen if previous else np.empty(0, np.int64)
        size = min(len(nodes), _block_size(int(tree.depths[nodes].mean()), device))
        blocks = [nodes[first : first + size] for first in range(0, len(nodes), size)]
        keys = [self._ancestors(tree, block) for block in blocks]
        most = _CPU_PAIRS // size if device.type == "cpu" else np.inf
        self._bands = [
            _Band(tree, blocks[own], keys[own], size, slots, device) for own in _bands(keys, most)
        ]
        self.key_bias: Tensor | None = None  # Added to every score of each node.
        self.observer: Callable[[Tensor, Tensor, float | None], None] | None = None

    def attend(
        self,
        layer: int,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        scale: float | None,
        window: int | None,
    ) -> Tensor:
        if self.observer:
            self.observer(query, key, scale)
        if self._awaited and not self._awaited.get():
            raise CancelledError
        if self._cache:
            key, value = self._cache.write(layer, self._slots, key, value)
        self._written.put(True)
        queries = query.split([band.count for band in self._bands])
        mixed = [
            band.attend(own, key, value, scale, window, self.key_bias)
            for band, own in zip(self._bands, queries, strict=True)
        ]
        return torch.cat(mixed) if mixed[1:] else mixed[0]

    def close(self) -> None:
        """Release the next chunk from waiting, should this one have failed."""
        self._written.put(False)

    def _ancestors(self, tree: PrefixTree, block: Ints) -> Ints:
        """With the block's own nodes. Those before the last block are ancestors of that too."""
        later = np.arange(self._seen[-1] + 1 if len(self._seen) else 0, block[-1] + 1)
        nodes = np.concatenate([self._seen, later])
        self._seen = nodes[block[np.searchsorted(block, nodes)] < tree.ends[nodes]]
        return self._seen


class _Band:
    """Blocks that are padded to one shape, and attend in one call."""

    def __init__(
        self,
        tree: PrefixTree,
        blocks: list[Ints],
        keys: list[Ints],
        size: int,
        slots: Ints,
        device: torch.device,
    ) -> None:
        self.count = sum(map(len, blocks))
        self._tree = tree
        self._queries = np.full((len(blocks), size), blocks[-1][-1])
        self._queries.ravel()[: self.count] = np.concatenate(blocks)
        # Few distinct shapes let the kernels that are compiled per shape be reused.
        longest = max(map(len, keys))
        step = 16 if longest < 256 else 64
        self._keys = np.full((len(blocks), -(-longest // step) * step), -1)
        for row, own in zip(self._keys, keys, strict=True):
            row[: len(own)] = own
        # Padding reads a slot that has been written, since any other may hold a NaN.
        places = slots[np.where(self._keys < 0, blocks[0][0], self._keys)]
        self._places = torch.from_numpy(places).to(device)
        self._rows: dict[int, Tensor] = {}
        self._masks: dict[int | None, Tensor] = {}

    def attend(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        scale: float | None,
        window: int | None,
        key_bias: Tensor | None,
    ) -> Tensor:
        if short := self._queries.size - self.count:
            query = pad(query, (0, 0, 0, 0, 0, short))
        blocks = query.unflatten(0, self._queries.shape).transpose(1, 2)
        if window not in self._masks:
            self._masks[window] = self._mask(window, key_bias).to(query.dtype)
        key, value = self._per_block(key), self._per_block(value)
        return mix(blocks, key, value, self._masks[window], scale)[: self.count]

    def _per_block(self, tensor: Tensor) -> Tensor:
        heads = tensor.shape[1]
        if (rows := self._rows.get(heads)) is None:
            each_head = torch.arange(heads, device=tensor.device)[:, None]
            rows = self._rows[heads] = self._places[:, None] * heads + each_head
        return tensor.flatten(0, 1).index_select(0, rows.ravel()).unflatten(0, rows.shape)

    def _mask(self, window: int | None, key_bias: Tensor | None) -> Tensor:
        queries, keys = self._queries[:, :, None], self._keys[:, None, :]
        visible = (keys >= 0) & (keys <= queries) & (queries < self._tree.ends[keys])
        if window:
            visible &= self._tree.depths[queries] - self._tree.depths[keys] < window
        if key_bias is None:  # The keys that every query sees need no mask.
            visible = visible[..., visible.all((0, 1)).argmin() // 16 * 16 :]
        mask = torch.from_numpy(np.where(visible, np.float32(0), np.float32("-inf")))
        mask = mask[:, None].to(self._places.device)
        return mask if key_bias is None else mask + key_bias[self._places][:, None, None]


def _block_size(depth: int, device: torch.device) -> int:
    """Small blocks waste less on masked pairs; large ones copy a long path less often."""
    if device.type != "cpu":
        return 256
    return 64 if depth > 100 else 32


def _bands(keys: list[Ints], most: float) -> Iterator[slice]:
    """Runs of blocks that hold at most `most` keys, once they are padded."""
    start = 0
    for stop in range(1, len(keys)):
        if (stop + 1 - start) * max(map(len, keys[start : stop + 1])) > most:
            yield slice(start, stop)
            start = stop
    yield slice(start, None)


class SequenceChunk:
    """Whole sequences laid end to end, in each of which every token sees every other."""

    def __init__(self, tree: PrefixTree, nodes: Ints) -> None:
        lengths = np.diff(np.flatnonzero(tree.depths[nodes] == 0), append=len(nodes)).tolist()
        self._runs = [(len(list(run)), length) for length, run in groupby(lengths)]
        self.key_bias: Tensor | None = None
        self.observer: Callable[[Tensor, Tensor, float | None], None] | None = None

    def attend(
        self,
        layer: int,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        scale: float | None,
        window: int | None,
    ) -> Tensor:
        if self.observer:
            self.observer(query, key, scale)
        mixed = []
        start = 0
        for count, length in self._runs:
            run = slice(start, start + count * length)
            mask = None
            if self.key_bias is not None:
                mask = self.key_bias[run].view(count, 1, 1, length).to(query.dtype)
            own = (
                t[run].unflatten(0, (count, length)).transpose(1, 2) for t in (query, key, value)
            )
            mixed.append(mix(next(own), next(own), next(own), mask, scale))
            start = run.stop
        return torch.cat(mixed)

    def close(self) -> None:
        """No other chunk waits for this one."""
