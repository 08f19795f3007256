"""Attention over one chunk of a tree, registered with `transformers`.

The model sees a chunk as one long sequence. Its attention layers call the active plan, which
alone knows which tokens may see each other.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import groupby
from queue import SimpleQueue
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
from transformers import AttentionInterface

from promptshear.models.local.engine.prefix_tree import Ints, PrefixTree
from promptshear.models.local.engine.sdpa import mix

NAME = "promptshear"


class UnsupportedAttentionError(Exception):
    """The model's attention does something that no plan reproduces."""


class Plan(Protocol):
    def attend(
        self,
        layer: int,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        scale: float | None,
        window: int | None,
    ) -> Tensor:
        """Tensors are (tokens, heads, width), and so is the result."""


class Pass:
    """One forward pass, and what its attention layers were asked for."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.windows: list[int | None] = []


_active: ContextVar[Pass] = ContextVar("pass")


@contextmanager
def following(plan: Plan) -> Iterator[Pass]:
    token = _active.set(current := Pass(plan))
    try:
        yield current
    finally:
        _active.reset(token)


def _attention(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    scaling: float | None = None,
    sliding_window: int | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    extras = [attention_mask, *(options.get(n) for n in ("softcap", "s_aux", "position_bias"))]
    if any(extra is not None for extra in extras):
        raise UnsupportedAttentionError
    current = _active.get()
    layer = len(current.windows)
    current.windows.append(sliding_window)
    query, key, value = (tensor[0].transpose(0, 1) for tensor in (query, key, value))
    return current.plan.attend(layer, query, key, value, scaling, sliding_window)[None], None


AttentionInterface.register(NAME, _attention)


class TreeChunk:
    """Nodes `start` to `stop` of a causal tree.

    In depth-first order, all that a run of nodes sees outside itself is the path above its first
    node. So only one path's keys outlive a chunk, and each small block of queries attends to its
    own path and itself.
    """

    def __init__(
        self,
        tree: PrefixTree,
        start: int,
        stop: int,
        previous: "TreeChunk | None",
        device: torch.device,
    ) -> None:
        self._forest = tree
        self._device = device
        above = previous._next_path if previous else np.empty(0, np.int64)
        # The previous chunk may still be running: it hands its path over layer by layer.
        self._past = previous._future if previous and len(above) else None
        self._future: SimpleQueue[tuple[Tensor, Tensor] | None] = SimpleQueue()
        self.nodes = nodes = np.concatenate([above, np.arange(start, stop)])
        self._next_path: Ints = tree.ancestors(stop, nodes)
        self._kept = torch.from_numpy(np.searchsorted(nodes, self._next_path)).to(device)
        self._block = _block_size(int(tree.depths[start:stop].mean()), device)
        starts = np.arange(start, stop, self._block)
        self._queries = np.minimum(starts[:, None] + np.arange(self._block), stop - 1)
        self._keys = self._keys_of_blocks(starts, stop)
        places = np.searchsorted(nodes, self._keys)
        self._gather = torch.from_numpy(places).to(device)
        self._rows: dict[int, Tensor] = {}
        self._masks: dict[int | None, Tensor] = {}
        self.record: list[tuple[Tensor, Tensor]] | None = None  # Each layer's keys and values.
        self.key_bias: Tensor | None = None  # Added to every score of each of `nodes`.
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
        if self.record is not None:
            self.record.append((key.contiguous(), value.contiguous()))
        if self._past:
            if (past := self._past.get()) is None:
                raise CancelledError
            key, value = torch.cat([past[0], key]), torch.cat([past[1], value])
        self._future.put((key.index_select(0, self._kept), value.index_select(0, self._kept)))
        count = len(query)
        if short := self._queries.size - count:
            query = pad(query, (0, 0, 0, 0, 0, short))
        blocks = query.unflatten(0, self._queries.shape).transpose(1, 2)
        mask = self._mask(window, query.dtype)
        return mix(blocks, self._per_block(key), self._per_block(value), mask, scale)[:count]

    def close(self) -> None:
        """Release the next chunk from waiting, should this one have failed."""
        self._future.put(None)

    def _per_block(self, tensor: Tensor) -> Tensor:
        heads = tensor.shape[1]
        if (rows := self._rows.get(heads)) is None:
            each_head = torch.arange(heads, device=self._device)[:, None]
            rows = self._rows[heads] = self._gather[:, None] * heads + each_head
        return tensor.flatten(0, 1).index_select(0, rows.ravel()).unflatten(0, rows.shape)

    def _keys_of_blocks(self, starts: Ints, stop: int) -> Ints:
        """Each block's path and own nodes, filled out with -1."""
        paths = [self._forest.ancestors(first, self.nodes[self.nodes < first]) for first in starts]
        # Few distinct shapes let the kernels that are compiled per shape be reused.
        width = -(-max(map(len, paths)) // 16) * 16 + self._block
        keys = np.full((len(starts), width), -1)
        for row, path, first in zip(keys, paths, starts, strict=True):
            seen = np.concatenate([path, np.arange(first, min(first + self._block, stop))])
            row[: len(seen)] = seen
        return keys

    def _mask(self, window: int | None, dtype: torch.dtype) -> Tensor:
        if window not in self._masks:
            queries, keys = self._queries[:, :, None], self._keys[:, None, :]
            visible = (keys >= 0) & (keys <= queries) & (queries < self._forest.ends[keys])
            if window:
                visible &= self._forest.depths[queries] - self._forest.depths[keys] < window
            if self.key_bias is None:  # The keys that every query sees need no mask.
                visible = visible[..., visible.all((0, 1)).argmin() // 16 * 16 :]
            mask = torch.from_numpy(np.where(visible, np.float32(0), np.float32("-inf")))
            mask = mask[:, None].to(self._device, dtype)
            if self.key_bias is not None:
                mask = mask + self.key_bias[self._gather].view(len(mask), 1, 1, -1).to(dtype)
            self._masks[window] = mask
        return self._masks[window]


def _block_size(depth: int, device: torch.device) -> int:
    """Small blocks waste less on masked pairs; large ones copy a long path less often."""
    if device.type != "cpu" or depth > 1000:
        return 256
    return 64 if depth > 100 else 32


class SequenceChunk:
    """Whole sequences laid end to end, in each of which every token sees every other."""

    def __init__(self, tree: PrefixTree, start: int, stop: int) -> None:
        self._starts = np.flatnonzero(tree.depths[start:stop] == 0)
        lengths = np.diff(self._starts, append=stop - start).tolist()
        self._runs = [(len(list(run)), length) for length, run in groupby(lengths)]
        self.nodes = np.arange(start, stop)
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
