"""Run a stock model over a tree: fast where that is provably right, else plainly."""

import contextlib
import math
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import GenerationConfig

from promptshear.models.local.engine import attention, kernels
from promptshear.models.local.engine.attention import SequenceChunk, TreeChunk
from promptshear.models.local.engine.capacity import Capacity
from promptshear.models.local.engine.head import Head, read_positions
from promptshear.models.local.engine.patching import adapt
from promptshear.models.local.engine.prefix_tree import Ints, PrefixTree, lay_side_by_side, merge
from promptshear.models.local.engine.threads import in_threads, thread_count
from promptshear.models.local.loading import Checkpoint

Keys = list[tuple[Tensor, Tensor]]  # And values, for each layer: (nodes, heads, width).
_SIZE_STEP = 32
_WINDOW_SETTINGS = ("sliding_window", "attention_chunk_size", "window_size", "local_attention")
_TOLERANCE = {torch.float32: 1e-3, torch.bfloat16: 0.15}


class Network:
    def __init__(self, checkpoint: Checkpoint, dtype: torch.dtype, device: torch.device) -> None:
        self.masked = checkpoint.masked
        self.device = device
        self.dtype = dtype
        self.fast_length = 0.0  # Longer sequences take the plain path.
        self._windows: list[int | None] = []
        # The head keeps the precision it was saved in, so the model is narrowed after loading.
        saved_wide = checkpoint.config.dtype in (None, torch.float32)
        self.model: Any = checkpoint.load(torch.float32 if saved_wide else dtype, device)
        self.capacity = Capacity.of(device, checkpoint.config.get_text_config().hidden_size)
        self._stock_attention = self.model.config._attn_implementation
        self.vocabulary = len(self.model.get_output_embeddings().weight)
        self.head: Head | None = None
        samples = self._samples(checkpoint)
        expected = torch.cat([self._run(ids[None])[0, -2:] for ids in samples])
        if not self._adapts(samples, expected):
            self.model, self.head = checkpoint.load(dtype, device), None
        elif self._shares_safely(samples, expected):
            self.fast_length = self._longest_checked()
        self.end_tokens = set() if self.masked else self._forget_generation_settings(checkpoint)
        if device.type == "cpu":
            kernels.keep_freed_memory()

    def logits(
        self, tree: PrefixTree, reads: Ints, columns: Ints | None, threads: int | None = None
    ) -> Iterator[tuple[Ints, Tensor]]:
        """Yield the sorted `reads`, a few at a time, with their float32 logits."""
        if self.head:
            self.head.choose(None if columns is None else self.tensor(columns))
        if tree.longest > self.fast_length:
            yield from self._plain(tree, reads, columns)
            return
        threads = threads or thread_count(self.device)
        width = self.vocabulary if columns is None else len(columns)
        most_reads = max(1, self.capacity.logits // width)
        self.use_attention(attention.NAME)
        passes = in_threads(self._passes(tree, reads, most_reads, threads), threads)
        yield from ((own, logits) for own, logits in passes if len(own))

    def keys(self, tree: PrefixTree, threads: int) -> Keys:
        """Of every node, on the fast path."""
        records: list[Keys] = []
        list(in_threads(self._passes(tree, np.empty(0, np.int64), 1, threads, records), threads))
        layers = []
        while records[0]:
            keys, values = zip(*(record.pop(0) for record in records), strict=True)
            layers.append((torch.cat(keys), torch.cat(values)))
        return layers

    @cached_property
    def bytes_per_token(self) -> int:
        layers = self.keys(merge([np.zeros(1, np.int64)])[0], threads=1)
        return sum(tensor.nbytes for layer in layers for tensor in layer)

    def _passes(
        self,
        tree: PrefixTree,
        reads: Ints,
        most_reads: int,
        threads: int,
        records: list[Keys] | None = None,
    ) -> Iterator[Callable[[], tuple[Ints, Tensor]]]:
        # Equal chunks, as many for each thread, finish together.
        rounds = math.ceil(len(tree) / (self.capacity.tokens * threads))
        size = math.ceil(len(tree) / (rounds * threads * _SIZE_STEP)) * _SIZE_STEP
        chunk, start = None, 0
        while start < len(tree):
            stop = min(start + size, len(tree))
            first = int(np.searchsorted(reads, start))
            if first + most_reads < len(reads):
                stop = min(stop, int(reads[first + most_reads]))
            if self.masked:
                stop = int(tree.ends[stop - 1])
            chunk = self.chunk(tree, start, stop, chunk)
            if records is not None and isinstance(chunk, TreeChunk):
                chunk.record = []
                records.append(chunk.record)
            own = reads[first : np.searchsorted(reads, stop)]
            yield partial(self._read_chunk, chunk, tree, slice(start, stop), own)
            start = stop

    def _read_chunk(
        self, chunk: TreeChunk | SequenceChunk, tree: PrefixTree, nodes: slice, reads: Ints
    ) -> tuple[Ints, Tensor]:
        # A chunk inside a long prefix has nothing to read, but some layers need a row.
        positions = reads - nodes.start if len(reads) else np.zeros(1, np.int64)
        with contextlib.closing(chunk), torch.inference_mode():
            return reads, self.forward(chunk, tree.tokens[nodes], tree.depths[nodes], positions)

    def chunk(
        self, tree: PrefixTree, start: int, stop: int, previous: Any = None
    ) -> TreeChunk | SequenceChunk:
        if self.masked:
            return SequenceChunk(tree, start, stop)
        return TreeChunk(tree, start, stop, previous, self.device)

    def forward(self, plan: attention.Plan, tokens: Ints, depths: Ints, positions: Ints) -> Tensor:
        """One fast pass over packed tokens, giving the logits at `positions`."""
        self.use_attention(attention.NAME)
        read_positions.set(self.tensor(positions))
        embeddings = getattr(self.model.base_model, "embeddings", None)
        padding = getattr(embeddings, "padding_idx", None)
        offset = padding + 1 if self.masked and padding is not None else 0
        with attention.following(plan) as seen:
            logits = self._run(tokens[None], position_ids=self.tensor(depths + offset)[None])
        self._windows = seen.windows
        return logits[0]

    def use_attention(self, name: str | None = None) -> None:
        """Switch to a registered attention, by default the model's own."""
        name = name or self._stock_attention
        if self.model.config._attn_implementation != name:
            self.model.set_attn_implementation(name)

    def tensor(self, array: Ints) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def _run(self, ids: Ints, **options: Any) -> Tensor:
        if not self.masked:
            options["use_cache"] = False
        return self.model(input_ids=self.tensor(ids), **options).logits.float()

    def _plain(
        self, tree: PrefixTree, reads: Ints, columns: Ints | None
    ) -> Iterator[tuple[Ints, Tensor]]:
        """One stock forward pass for each path from a root to a leaf."""
        self.use_attention()
        path, start = np.empty(0, np.int64), 0
        for leaf in np.flatnonzero(tree.ends == np.arange(1, len(tree) + 1)):
            path = np.concatenate([tree.ancestors(start, path), np.arange(start, leaf + 1)])
            own = reads[np.searchsorted(reads, start) : np.searchsorted(reads, leaf + 1)]
            start = int(leaf) + 1
            if not len(own):
                continue
            positions = self.tensor(tree.depths[own])
            read_positions.set(positions)
            with torch.inference_mode():
                logits = self._run(tree.tokens[path][None])[0]
                if not self.head:
                    logits = logits[positions][:, slice(None) if columns is None else columns]
            yield own, logits

    def _forget_generation_settings(self, checkpoint: Checkpoint) -> set[int]:
        """A model's saved penalties and sampling are not the run's. Only its end tokens count."""
        saved = self.model.generation_config.eos_token_id
        self.model.generation_config = GenerationConfig()
        ends = {checkpoint.tokenizer.eos_token_id, *(saved if isinstance(saved, list) else [saved])}
        return ends - {None}

    def _samples(self, checkpoint: Checkpoint) -> list[Ints]:
        texts = ["The cat sat on the mat and slept.", "The cat sat by a door, then it left home."]
        return [np.array(checkpoint.tokenizer(text)["input_ids"], np.int64) for text in texts]

    def _adapts(self, samples: list[Ints], expected: Tensor) -> bool:
        """Swap in the lighter layers, and check that the plain path still gives the same."""
        try:
            self.head = adapt(self.model, self.dtype, self.device)
            return self._close(self._sample_logits(samples), expected)
        except Exception:  # An architecture may use its layers in any way, and so fail in any way.
            return False

    def _shares_safely(self, samples: list[Ints], expected: Tensor) -> bool:
        """Packed sequences must match the stock model, and must not affect each other."""
        self.fast_length = np.inf
        with contextlib.suppress(Exception):
            packed = self._sample_logits(samples)
            layers = self.model.config.get_text_config().num_hidden_layers
            if (
                len(self._windows) == layers
                and self._close(packed, expected)
                and self._isolates(samples)
            ):
                return True
        self.fast_length = 0
        return False

    def _isolates(self, samples: list[Ints]) -> bool:
        """A recurrent or convolutional layer lets one sequence leak into the next."""
        first, second = samples
        outcomes = []
        for neighbour in (first, first[::-1]):
            tree, paths = lay_side_by_side([neighbour, second])
            outcomes.append(next(self.logits(tree, paths[1], np.arange(64)))[1])
        return bool(torch.allclose(*outcomes, rtol=0, atol=1e-6))

    def _sample_logits(self, samples: list[Ints]) -> Tensor:
        tree, paths = lay_side_by_side(samples) if self.masked else merge(samples)[:2]
        wanted = np.concatenate([path[-2:] for path in paths])
        reads = np.sort(wanted)
        columns = np.arange(min(self.vocabulary, 2000))
        logits = torch.cat([part for _, part in self.logits(tree, reads, columns)])
        return logits[np.searchsorted(reads, wanted)]

    def _close(self, logits: Tensor, expected: Tensor) -> bool:
        expected = expected[:, : logits.shape[1]]
        logits, expected = (t - t.mean(-1, keepdim=True) for t in (logits, expected))
        return bool((logits - expected).norm() <= _TOLERANCE[self.dtype] * expected.norm())

    def _longest_checked(self) -> float:
        """Short samples cannot show a window that attention is not told of, or stretched RoPE."""
        config = self.model.config.get_text_config()
        honoured = [] if self.masked else self._windows
        limits = [getattr(config, name, None) for name in _WINDOW_SETTINGS]
        limits = [
            n // 2 if self.masked else n for n in limits if isinstance(n, int) and n not in honoured
        ]
        rope = getattr(config, "rope_parameters", None) or {}
        if rope.get("rope_type") == "longrope":
            limits.append(rope.get("original_max_position_embeddings", 0))
        return min((limit for limit in limits if limit), default=np.inf)
