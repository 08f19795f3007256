"""The keys and values of recent tokens, found again by their prefix in later batches."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from promptshear.models.local.engine.prefix_tree import Ints, PrefixTree

_ROOT = -1


class PrefixCache:
    """Each token takes one slot. Those that were used longest ago make way, leaves first."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.layers: list[tuple[Tensor, Tensor]] = []  # Each is (slots, heads, width).
        self.clear()

    def clear(self) -> None:
        self._slots: dict[tuple[int, int], int] = {}  # By the parent's slot, and the token.
        self._names: dict[int, tuple[int, int]] = {}
        # Empty slots come first, and in order, so that memory is touched only as it is needed.
        self._priorities = np.arange(-self.size, 0)
        self._clock = 0

    @contextmanager
    def holding(self, tree: PrefixTree) -> Iterator[tuple[Ints, NDArray[np.bool_]]]:
        """Each node's slot, and whether it is yet to be written. The caller writes those."""
        tokens, depths = tree.tokens.tolist(), tree.depths.tolist()
        slots = self._find(tokens, depths)
        missing = slots < 0
        self._clock += self.size
        priorities = self._clock - tree.depths
        self._priorities[slots[~missing]] = priorities[~missing]
        slots[missing] = self._evict(int(missing.sum()))
        yield slots, missing
        # Not reached after a failure, so a slot that is half written is never found.
        self._priorities[slots] = priorities
        path = [_ROOT] * (tree.longest + 1)
        for token, depth, slot in zip(tokens, depths, slots.tolist(), strict=True):
            name = self._names[slot] = path[depth], token
            self._slots[name] = path[depth + 1] = slot

    def write(self, layer: int, slots: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """Gives the layer's keys and values in every slot."""
        if layer == len(self.layers):
            keys, values = (own.new_empty(self.size, *own.shape[1:]) for own in (key, value))
            self.layers.append((keys, values))
        keys, values = self.layers[layer]
        return keys.index_copy_(0, slots, key), values.index_copy_(0, slots, value)

    def _find(self, tokens: list[int], depths: list[int]) -> Ints:
        path, absent, slots = [_ROOT] * (max(depths) + 2), _ROOT - 1, []
        for token, depth in zip(tokens, depths, strict=True):
            path[depth + 1] = self._slots.get((path[depth], token), absent)
            slots.append(path[depth + 1])
        return np.array(slots)

    def _evict(self, count: int) -> Ints:
        slots = np.sort(np.argpartition(self._priorities, count - 1)[:count])
        for slot in slots.tolist():
            if name := self._names.pop(slot, None):
                self._slots.pop(name, None)
        return slots
