"""Run a stock model over a tree of tokens, on the fast path or the plain one."""

import contextlib
import math
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from promptshear.models.local.engine import attention
from promptshear.models.local.engine.capacity import Capacity
from promptshear.models.local.engine.chunks import SequenceChunk, TreeChunk
from promptshear.models.local.engine.head import Head, read_positions
from promptshear.models.local.engine.plain import PlainPath
from promptshear.models.local.engine.prefix_cache import PrefixCache
from promptshear.models.local.engine.prefix_tree import Ints, PrefixTree
from promptshear.models.local.engine.threads import in_threads, thread_count

Keys = list[tuple[Tensor, Tensor]]  # And values, for each layer: (nodes, heads, width).
_SIZE_STEP = 32
_LEAST_TOKENS_TO_SPLIT = 96  # Below this, reading the weights costs more than the arithmetic.
_MOST_CACHED_TOKENS = 2**16


def joined_keys(records: list[Keys]) -> Keys:
    """The records' nodes in turn. They are emptied on the way, so that memory does not double."""
    layers = []
    while records[1:] and records[0]:
        keys, values = zip(*(record.pop(0) for record in records), strict=True)
        layers.append((torch.cat(keys), torch.cat(values)))
    return layers or records[0]


class Network:
    """`checks.load_network` makes one, and finds out how it may be run."""

    def __init__(self, model: Any, masked: bool, dtype: torch.dtype, device: torch.device) -> None:
        self.model = model
        self.masked = masked
        self.device = device
        self.dtype = dtype
        self.capacity = Capacity.of(device, model.config.get_text_config().hidden_size)
        self.vocabulary = len(model.get_output_embeddings().weight)
        self.head: Head | None = None
        self.fast_length = 0.0  # Longer sequences take the plain path.
        self.bytes_per_token = 0  # Of keys and values, on the fast path.
        self.end_tokens: set[int] = set()
        self.windows: list[int | None] = []  # Each layer's, in the last fast pass.
        self._stock_attention = model.config._attn_implementation
        self._cache: PrefixCache | None = None
        # A cycle would keep the weights in memory after the network is dropped.
        self.plain = PlainPath(weakref.proxy(self))

    def logits(
        self,
        tree: PrefixTree,
        reads: Ints,
        columns: Ints | None,
        threads: int | None = None,
    ) -> Iterator[tuple[Ints, Tensor]]:
        """Yield some of the sorted `reads` after each pass, in order, with their float32 logits."""
        if self.head:
            rough = self.dtype != torch.float32
            self.head.choose(None if columns is None else self.tensor(columns), rough=rough)
        if tree.longest > self.fast_length:
            yield from self.plain.logits(tree, reads, columns)
            return
        width = self.vocabulary if columns is None else len(columns)
        most_reads = max(1, self.capacity.logits // width)
        if self.masked:
            yield from self._compute(tree, np.arange(len(tree)), reads, most_reads, threads)
            return
        cache = self.cache_for(tree)
        for piece, nodes, above in tree.pieces(cache.size):
            with cache.holding(piece) as (slots, missing):
                own = above + np.flatnonzero(np.isin(nodes[above:], reads))
                missing[own] = True
                work = piece, np.flatnonzero(missing), own, most_reads, threads, (cache, slots)
                yield from ((nodes[read], logits) for read, logits in self._compute(*work))

    def keys(self, tree: PrefixTree) -> Keys:
        """Of every node, on the fast path."""
        cache, records = self.cache_for(tree), []
        for piece, _, above in tree.pieces(cache.size):
            with cache.holding(piece) as (slots, missing):
                nodes = np.flatnonzero(missing)
                list(self._compute(piece, nodes, nodes[:0], 1, None, (cache, slots)))
            own = self.tensor(slots[above:])
            records.append([(keys[own], values[own]) for keys, values in cache.layers])
        return joined_keys(records)

    def cache_for(self, tree: PrefixTree) -> PrefixCache:
        """It grows past its usual size only to hold the longest path."""
        usual = self.capacity.cache_bytes // (self.bytes_per_token or math.inf)
        usual = int(min(usual, _MOST_CACHED_TOKENS))
        if self._cache is None or self._cache.size < max(usual, tree.longest + _SIZE_STEP):
            self._cache = PrefixCache(max(usual, 2 * tree.longest + _SIZE_STEP))
        return self._cache

    def forget(self) -> None:
        if self._cache:
            self._cache.clear()

    def shrink(self) -> bool:
        """Use less memory from now on, if that is possible."""
        halved = self.capacity.halved()
        self.capacity, self._cache = halved or self.capacity, None
        return halved is not None

    def _compute(
        self,
        tree: PrefixTree,
        nodes: Ints,
        reads: Ints,
        most_reads: int,
        threads: int | None,
        cache: tuple[PrefixCache, Ints] | None = None,
    ) -> Iterator[tuple[Ints, Tensor]]:
        """Run the model on `nodes`, among which are the `reads`."""
        if len(nodes) < _LEAST_TOKENS_TO_SPLIT:
            threads = 1
        threads = threads or thread_count(self.device)
        self.use_attention(attention.NAME)

        def passes() -> Iterator[Callable[[], tuple[Ints, Tensor]]]:
            chunk = None
            for own, read in self._cuts(tree, nodes, reads, most_reads, threads):
                chunk = self.chunk(tree, own, cache, chunk)
                yield partial(self._read_chunk, chunk, tree, own, read)

        yield from ((own, logits) for own, logits in in_threads(passes(), threads) if len(own))

    def _cuts(
        self, tree: PrefixTree, nodes: Ints, reads: Ints, most_reads: int, threads: int
    ) -> Iterator[tuple[Ints, Ints]]:
        """Each chunk's nodes and reads. Equal chunks, as many for each thread, finish together."""
        rounds = max(1, math.ceil(len(nodes) / (self.capacity.tokens * threads)))
        size = math.ceil(len(nodes) / (rounds * threads * _SIZE_STEP)) * _SIZE_STEP
        places, start = np.searchsorted(nodes, reads), 0
        while start < len(nodes):
            stop = min(start + size, len(nodes))
            first = int(np.searchsorted(places, start))
            if first + most_reads < len(reads):
                stop = min(stop, int(places[first + most_reads]))
            if self.masked:
                stop = int(tree.ends[stop - 1])
            yield nodes[start:stop], reads[first : np.searchsorted(places, stop)]
            start = stop

    def _read_chunk(
        self, chunk: TreeChunk | SequenceChunk, tree: PrefixTree, nodes: Ints, reads: Ints
    ) -> tuple[Ints, Tensor]:
        # A chunk inside a long prefix has nothing to read, but some layers need a row.
        positions = np.searchsorted(nodes, reads) if len(reads) else np.zeros(1, np.int64)
        with contextlib.closing(chunk), torch.inference_mode():
            return reads, self.forward(chunk, tree.tokens[nodes], tree.depths[nodes], positions)

    def chunk(
        self,
        tree: PrefixTree,
        nodes: Ints,
        cache: tuple[PrefixCache, Ints] | None = None,
        previous: Any = None,
    ) -> TreeChunk | SequenceChunk:
        if self.masked:
            return SequenceChunk(tree, nodes)
        return TreeChunk(tree, nodes, self.device, cache, previous)

    def forward(self, plan: attention.Plan, tokens: Ints, depths: Ints, positions: Ints) -> Tensor:
        """One fast pass over packed tokens, giving the logits at `positions`."""
        self.use_attention(attention.NAME)
        read_positions.set(self.tensor(positions))
        embeddings = getattr(self.model.base_model, "embeddings", None)
        padding = getattr(embeddings, "padding_idx", None)
        offset = padding + 1 if self.masked and padding is not None else 0
        with attention.following(plan) as seen:
            logits = self.run(tokens[None], position_ids=self.tensor(depths + offset)[None])
        self.windows = seen.windows
        return logits[0]

    def use_attention(self, name: str | None = None) -> None:
        """Switch to a registered attention, by default the model's own."""
        name = name or self._stock_attention
        if self.model.config._attn_implementation != name:
            self.model.set_attn_implementation(name)

    def tensor(self, array: Ints) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def run(self, ids: Ints, **options: Any) -> Tensor:
        if not self.masked:
            options["use_cache"] = False
        return self.model(input_ids=self.tensor(ids), **options).logits.float()
