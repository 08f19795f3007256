"""Attention while decoding: each reply's one new token over the keys that are kept for it."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from promptshear.models.local.engine.prefix_tree import Ints, shared_length

GROWTH = 8  # Tokens of room that are added at a time.
_LEAST_FILL = 0.7  # Finished replies keep their rows until this few are in use.
_EMPTY = -(2**30)  # The depth of a place that holds no token.


class KVCache:
    """A prompt's keys are kept, and read, once for all the replies behind it.

    What follows the prompt is each reply's own. Those keys are padded on the left, so that all
    replies write at the same place.
    """

    def __init__(
        self,
        layers: list[tuple[Tensor, Tensor]],
        paths: Sequence[Ints],
        groups: Sequence[int],
    ) -> None:
        """`layers` hold the keys and values of every node, and are emptied."""
        self._device = layers[0][0].device
        self._groups = np.unique(groups, return_inverse=True)[1]
        members = [np.flatnonzero(self._groups == g) for g in range(self._groups.max() + 1)]
        shared = [reduce(_common, (paths[i] for i in own.tolist())) for own in members]
        skipped = np.array([len(path) for path in shared])[self._groups]
        own = [path[skip:] for path, skip in zip(paths, skipped, strict=True)]
        shared_nodes, self._shared_depths = _right_aligned(shared, np.zeros(len(shared), int), 0)
        own_nodes, self._own_depths = _right_aligned(own, skipped, GROWTH)
        self._cursor = own_nodes.shape[1] - GROWTH
        self._shared, self._own = [], []
        while layers:
            layer = layers.pop(0)
            self._shared.append([self._gathered(tensor, shared_nodes) for tensor in layer])
            self._own.append([self._gathered(tensor, own_nodes) for tensor in layer])
        self._replies = np.arange(len(paths))  # The reply in each row.
        self._seat_rows()

    def begin(self, replies: Ints, depths: Ints) -> None:
        """Get ready for one token from each of these replies, which are in order."""
        if self._cursor == self._own_depths.shape[1] or (
            len(replies) < _LEAST_FILL * len(self._replies)
        ):
            self._repack(replies)
        rows = np.searchsorted(self._replies, replies)
        self._rows = torch.from_numpy(rows).to(self._device)
        self._own_depths[rows, self._cursor] = depths
        self._place, self._cursor = self._cursor, self._cursor + 1
        self._masks: dict[int | None, Tensor] = {}

    def attend(
        self,
        layer: int,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        scale: float | None,
        window: int | None,
    ) -> Tensor:
        (keys, values), (shared_keys, shared_values) = self._own[layer], self._shared[layer]
        keys[self._rows, :, self._place] = key
        values[self._rows, :, self._place] = value
        query = (query * (scale or query.shape[-1] ** -0.5)).unflatten(1, (key.shape[1], -1))
        queries = query.new_zeros(len(keys), *query.shape[1:]).index_copy_(0, self._rows, query)
        scores = [self._by_row(self._by_group(queries) @ shared_keys.mT), queries @ keys.mT]
        weights = torch.cat(scores, -1).add_(self._mask(window, query.dtype)).softmax(-1)
        shared, own = weights.split([shared_keys.shape[2], keys.shape[2]], -1)
        mixed = own.contiguous() @ values + self._by_row(self._by_group(shared) @ shared_values)
        return mixed[self._rows].flatten(1, 2)

    def _by_group(self, rows: Tensor) -> Tensor:
        """(rows, heads, queries, width) as (groups, heads, seats * queries, width)."""
        return rows[self._seated].transpose(1, 2).flatten(2, 3)

    def _by_row(self, groups: Tensor) -> Tensor:
        return groups.unflatten(2, (self._seated.shape[1], -1))[self._seats[0], :, self._seats[1]]

    def _seat_rows(self) -> None:
        """Give each row a seat in its group. Spare seats repeat row 0, and nothing reads them."""
        groups = self._groups[self._replies]
        seats = np.tril(groups[:, None] == groups, -1).sum(axis=1)
        seated = np.zeros((len(self._shared_depths), seats.max() + 1), np.int64)
        seated[groups, seats] = np.arange(len(groups))
        self._seated = torch.from_numpy(seated).to(self._device)
        self._seats = torch.from_numpy(np.stack([groups, seats])).to(self._device)

    def _mask(self, window: int | None, dtype: torch.dtype) -> Tensor:
        if window not in self._masks:
            depths = np.hstack([self._shared_depths[self._groups[self._replies]], self._own_depths])
            oldest = depths.max(axis=1, keepdims=True) - window + 1 if window else 0
            mask = np.where(depths >= oldest, np.float32(0), np.float32("-inf"))
            self._masks[window] = torch.from_numpy(mask)[:, None, None].to(self._device, dtype)
        return self._masks[window]

    def _repack(self, replies: Ints) -> None:
        rows = np.searchsorted(self._replies, replies)
        depths = self._own_depths[rows, : self._cursor]
        used = slice(int((depths != _EMPTY).any(axis=0).argmax()), self._cursor)
        self._own_depths = np.pad(depths[:, used], ((0, 0), (0, GROWTH)), constant_values=_EMPTY)
        self._cursor, self._replies = used.stop - used.start, replies
        kept = torch.from_numpy(rows).to(self._device)
        for layer in self._own:
            layer[:] = [pad(t[:, :, used].index_select(0, kept), (0, 0, 0, GROWTH)) for t in layer]
        self._seat_rows()

    def _gathered(self, tensor: Tensor, nodes: Ints) -> Tensor:
        heads = tensor.shape[1]
        places = torch.from_numpy(nodes[:, None] * heads + np.arange(heads)[:, None])
        picked = tensor.flatten(0, 1).index_select(0, places.ravel().to(self._device))
        return picked.unflatten(0, places.shape)


def _common(first: Ints, second: Ints) -> Ints:
    return first[: shared_length(first, second)]


def _right_aligned(paths: Sequence[Ints], first_depths: Ints, room: int) -> tuple[Ints, Ints]:
    """The paths' nodes and their depths, with `room` to spare on the right."""
    end = max(1, *map(len, paths))
    nodes = np.zeros((len(paths), end + room), np.int64)
    depths = np.full_like(nodes, _EMPTY)
    for row, (path, first) in enumerate(zip(paths, first_depths, strict=True)):
        nodes[row, end - len(path) : end] = path
        depths[row, end - len(path) : end] = first + np.arange(len(path))
    return nodes, depths
