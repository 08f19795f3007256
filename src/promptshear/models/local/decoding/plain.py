"""Generate replies on the plain path."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from transformers import LogitsProcessorList, StoppingCriteriaList

from promptshear.models.local.decoding.sampling import Sampler, SequenceState
from promptshear.models.local.engine.head import read_positions
from promptshear.models.local.engine.network import Network
from promptshear.models.local.engine.plain import State
from promptshear.models.local.engine.prefix_tree import merge

_LEAST_CHUNK = 64  # Tokens of each row. Linear attention pads a shorter chunk to about this.


def decode_plainly(network: Network, sampler: Sampler, sequences: Sequence[SequenceState]) -> None:
    if network.head:
        network.head.choose(None, rough=network.dtype != torch.float32)
    plain = network.plain
    if plain.state_bytes is None:
        for sequence in sequences:
            _generate(network, sampler, sequence)
        return
    tree, paths, _ = merge([sequence.context for sequence in sequences])
    for branch in plain.branches(tree, np.array([path[-1] for path in paths])):
        left = sorted(
            (sequences[place] for place in branch.sequences), key=lambda s: len(s.context)
        )
        while left:
            rows = plain.most_rows(max(len(own.context) + own.limit for own in left))
            batch, left = left[:rows], left[rows:]
            _in_lockstep(network, sampler, batch, plain.copied(branch.state, len(batch)))


def _in_lockstep(
    network: Network, sampler: Sampler, sequences: list[SequenceState], state: State
) -> None:
    """All rows are at one position, so none needs padding, which a recurrent layer would read.

    A row with a longer context is still reading it while the others write.
    """
    while True:
        tokens, start = [sequence.tokens for sequence in sequences], state.length
        chunk = max(_LEAST_CHUNK, network.capacity.tokens // len(sequences))
        stop = min(start + chunk, *map(len, tokens))
        ready = np.flatnonzero([len(own) == stop for own in tokens])
        ids = np.stack([own[start:stop] for own in tokens])
        logits, state = network.plain.forward(ids, (ready + 1) * ids.shape[1] - 1, state)
        sampler.extend([sequences[row] for row in ready], logits.cpu().numpy())
        if not (running := [row for row, own in enumerate(sequences) if not own.reply]):
            return
        if len(running) < len(sequences):
            sequences = [sequences[row] for row in running]
            state = network.plain.kept(state, running)


@torch.inference_mode()
def _generate(network: Network, sampler: Sampler, sequence: SequenceState) -> None:
    """Through the model's own `generate`, which knows its kind of cache."""

    def impose_choice(_ids: Tensor, logits: Tensor) -> Tensor:
        sampler.extend([sequence], logits.cpu().numpy())
        logits[0, sequence.written[-1]] = torch.inf
        return logits

    network.use_attention()
    read_positions.set(network.tensor(np.array([-1])))
    ids = network.tensor(sequence.context[None])
    network.model.generate(
        ids,
        attention_mask=torch.ones_like(ids),
        max_new_tokens=sequence.limit,
        logits_processor=LogitsProcessorList([impose_choice]),
        stopping_criteria=StoppingCriteriaList([lambda *_, **__: sequence.reply is not None]),
    )
