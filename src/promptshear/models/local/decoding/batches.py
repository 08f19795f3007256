"""Generate replies, in batches that are as large as the memory for their keys allows."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby, islice

import numpy as np
import torch

from promptshear.models.local.decoding.kv_cache import GROWTH, KVCache
from promptshear.models.local.decoding.plain import decode_plainly
from promptshear.models.local.decoding.sampling import Sampler, SequenceState
from promptshear.models.local.decoding.speculation import speculate
from promptshear.models.local.engine.network import Network
from promptshear.models.local.engine.prefix_tree import merge, shared_length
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
    batches = _batches(fast, -(-len(fast) // (batch_threads * rounds)), allowed)
    while wave := list(islice(batches, batch_threads)):
        work = [steps for batch in wave if (steps := _prefill(network, sampler, batch))]
        if network.head:
            network.head.choose(None, rough=network.dtype != torch.float32)
        list(in_threads(work, len(work) or 1))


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
def _prefill(
    network: Network, sampler: Sampler, sequences: Sequence[SequenceState]
) -> Callable[[], None] | None:
    """Read the contexts and drafts. Gives the work that is left, if any is."""
    speculate(network, sampler, sequences)
    if not (sequences := [sequence for sequence in sequences if not sequence.reply]):
        return None
    # The last token is the first step's, so reading the rest needs no logits.
    tree, paths, _ = merge([sequence.tokens[:-1] for sequence in sequences])
    kv_cache = KVCache(network.keys(tree), paths, [sequence.group for sequence in sequences])
    return partial(_decode_batch, network, sampler, sequences, kv_cache)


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
