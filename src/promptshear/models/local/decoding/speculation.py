"""Speculative decoding: guess how a reply goes on, and check many tokens in one pass."""

from collections.abc import Sequence

import numpy as np
import torch

from promptshear.models.local.decoding.sampling import Sampler, SequenceState
from promptshear.models.local.engine.network import Network
from promptshear.models.local.engine.prefix_tree import merge

_FIRST_GUESS = 8  # Tokens. A reply that has matched so far is trusted for as many again.


@torch.inference_mode()
def speculate(network: Network, sampler: Sampler, sequences: Sequence[SequenceState]) -> None:
    """Extend each sequence for as long as its draft holds. Only the model chooses tokens."""
    running = [own for own in sequences if own.watch or own.draft]
    while running:
        guesses = [_guess(sequence) for sequence in running]
        pairs = list(zip(running, guesses, strict=True))
        tree, paths, _ = merge([np.append(own.tokens, guess) for own, guess in pairs])
        if len(tree) > network.cache_for(tree).size:  # Each pass would compute it all again.
            return
        readers: dict[int, list[tuple[SequenceState, list[int]]]] = {}
        for (sequence, guess), path in zip(pairs, paths, strict=True):
            for count, node in enumerate(path[-1 - len(guess) :].tolist()):
                expected = [*sequence.written, *guess[:count].tolist()]
                readers.setdefault(node, []).append((sequence, expected))
        for nodes, logits in network.logits(tree, np.array(sorted(readers)), None):
            for node, own in zip(nodes.tolist(), logits.cpu().numpy(), strict=True):
                for sequence, expected in readers[node]:
                    if not sequence.reply and sequence.written == expected:
                        sampler.extend([sequence], own[None])
        running = [own for own in running if not own.reply and own.continuation() is not None]


def _guess(sequence: SequenceState) -> np.ndarray:
    done = len(sequence.written)
    most = min(max(_FIRST_GUESS, done), sequence.limit - done - 1)
    return np.array((sequence.continuation() or ())[:most], np.int64)
