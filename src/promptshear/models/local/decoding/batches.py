"""Generate replies, in batches that are as large as the memory for their keys allows."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, count, groupby, islice

import numpy as np
import torch

from promptshear.models.local.decoding.kv_cache import GROWTH, KVCache
from promptshear.models.local.decoding.plain import decode_plainly
from promptshear.models.local.decoding.sampling import Sampler, SequenceState
from promptshear.models.local.decoding.speculation import speculate
from promptshear.models.local.engine.network import Keys, Network, joined_keys
from promptshear.models.local.engine.prefix_tree import Ints, merge, shared_length
from promptshear.models.local.engine.threads import in_threads, thread_count

_LEAST_SEQUENCES_PER_THREAD = 64  # Below this, reading the weights costs more than the arithmetic.


def decode(network: Network, sampler: Sampler, sequences: Sequence[SequenceState]) -> None:
    """Give every sequence its reply."""
    plain = [s for s in sequences if not 1 < len(s.context) <= network.fast_length - s.limit]
    if plain:
        decode_plainly(network, sampler, plain)
    if not (fast := [sequence for sequence in sequences if not sequence.reply]):
        return
    threads = thread_count(network.device)
    batch_threads = threads if len(fast) >= threads * _LEAST_SEQUENCES_PER_THREAD else 1
    rounds = -(-len(fast) // (batch_threads * network.capacity.replies))
    allowed = network.capacity.key_bytes / network.bytes_per_token / batch_threads
    most = -(-len(fast) // (batch_threads * rounds))
    batches = _refilled(network, sampler, fast, most, allowed)
    while wave := list(islice(batches, batch_threads)):
        if network.head:
            network.head.choose(None, rough=network.dtype != torch.float32)
        list(
            in_threads([partial(_decode_batch, network, sampler, *own) for own in wave], len(wave))
        )
        wave.clear()  # Its keys must go before the next wave's are made.


def _refilled(
    network: Network,
    sampler: Sampler,
    sequences: Sequence[SequenceState],
    most: int,
    allowed: float,
) -> Iterator[tuple[list[SequenceState], KVCache]]:
    """Batches that are ready to decode. The places that drafts free go to the next sequences."""
    left: list[SequenceState] = []
    trees: list[tuple[Keys, list[Ints]]] = []
    groups = count(1 + max(sequence.group for sequence in sequences))
    for batch in _batches(sequences, most, allowed):
        speculate(network, sampler, batch)
        if not (batch := [sequence for sequence in batch if not sequence.reply]):
            continue
        # Only sequences that are read together share their prompt's keys.
        renamed = {group: next(groups) for group in {sequence.group for sequence in batch}}
        for sequence in batch:
            sequence.group = renamed[sequence.group]
        if left and len(list(_batches(left + batch, most, allowed))) > 1:
            yield left, _kv_cache(left, trees)
            left = []
        left += batch
        # The last token is the first step's, so reading the rest needs no logits.
        tree, paths, _ = merge([sequence.tokens[:-1] for sequence in batch])
        with torch.inference_mode():
            trees.append((network.keys(tree), paths))
        if 2 * len(left) > most:
            yield left, _kv_cache(left, trees)
            left = []
    if left:
        yield left, _kv_cache(left, trees)


@torch.inference_mode()
def _kv_cache(sequences: Sequence[SequenceState], trees: list[tuple[Keys, list[Ints]]]) -> KVCache:
    """Empties `trees`, which has the keys and paths of each run of the sequences."""
    firsts = accumulate((len(keys[0][0]) for keys, _ in trees), initial=0)
    paths = [path + first for (_, own), first in zip(trees, firsts, strict=False) for path in own]
    layers = joined_keys([keys for keys, _ in trees])
    trees.clear()
    return KVCache(layers, paths, [sequence.group for sequence in sequences])


def _batches(
    sequences: Sequence[SequenceState], most: int, allowed: float
) -> Iterator[list[SequenceState]]:
    """At most `most` sequences each, whose keys take the room of at most `allowed` tokens."""
    batch: list[SequenceState] = []
    groups = longest_shared = longest_own = most_written = 0
    for _, members in groupby(sorted(sequences, key=lambda d: d.group), lambda d: d.group):
        group = sorted(members, key=lambda sequence: len(sequence.context))
        shared = min(shared_length(group[0].context[:-1], sequence.context) for sequence in group)
        for sequence in group:
            own = len(sequence.context) - shared
            sizes = (
                max(longest_shared, shared),
                max(longest_own, own),
                max(most_written, sequence.limit),
            )
            groups += sequence is group[0]
            tokens = groups * sizes[0] + (len(batch) + 1) * (sizes[1] + sizes[2] + GROWTH)
            if batch and (len(batch) == most or tokens > allowed):
                yield batch
                batch, groups, sizes = [], 1, (shared, own, sequence.limit)
            batch.append(sequence)
            longest_shared, longest_own, most_written = sizes
    yield batch


@torch.inference_mode()
def _decode_batch(
    network: Network, sampler: Sampler, sequences: Sequence[SequenceState], kv_cache: KVCache
) -> None:
    while places := [place for place, sequence in enumerate(sequences) if not sequence.reply]:
        running = [sequences[place] for place in places]
        tokens = np.array([(sequence.written or sequence.context)[-1] for sequence in running])
        depths = np.array(
            [len(sequence.context) + len(sequence.written) - 1 for sequence in running]
        )
        kv_cache.begin(np.array(places), depths)
        logits = network.forward(kv_cache, tokens, depths, np.arange(len(running)))
        sampler.extend(running, logits.cpu().numpy())
