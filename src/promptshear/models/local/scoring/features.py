"""What a readout is fitted on, from one pass: label logits and pooled hidden states."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy.sparse import csc_array
from torch import Tensor
from torch.nn.functional import rms_norm

from promptshear.models.base import Chat, Floats
from promptshear.models.local.encoding import Encoder
from promptshear.models.local.engine.head import read_positions
from promptshear.models.local.engine.network import Network
from promptshear.models.local.engine.prefix_tree import Ints, shared_length
from promptshear.models.local.scoring.scoring_plan import ScoringPlan


def read_features(
    network: Network, encoder: Encoder, chats: Sequence[Chat], plan: ScoringPlan
) -> list[Floats]:
    cuts = np.cumsum(plan.sizes)[:-1]
    answers = [own[:1] for own in np.split(plan.nodes, cuts)]
    blanks = [_without_rows(chat) for chat in chats]
    ids = dict(zip(distinct := list(dict.fromkeys(blanks)), encoder.encode(distinct), strict=True))
    pools: list[Ints] = []
    for path, answer, blank in zip(plan.paths, answers, blanks, strict=True):
        pools += [answer, path[shared_length(plan.tree.tokens[path[:-1]], ids[blank]) :]]
    nodes, sizes = np.concatenate(pools), np.array([len(pool) for pool in pools])
    owners = np.repeat(np.arange(len(pools)), sizes)
    pooling = csc_array((1 / sizes[owners], (owners, nodes)), dtype=np.float32)
    columns, targets = np.unique(plan.targets, return_inverse=True)
    scores, pooled = np.empty(len(targets), np.float32), None
    states: list[Tensor] = []

    def keep(_model: Any, _inputs: Any, output: Any) -> None:
        layers = output.hidden_states[(len(output.hidden_states) - 1) // 2 : -1]
        read = torch.stack([own.flatten(0, -2)[read_positions.get()] for own in layers]).float()
        states[:] = [rms_norm(read, read.shape[-1:]).mean(0)]

    def ask(_model: Any, arguments: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        return arguments, options | {"output_hidden_states": True}

    model = network.model
    with model.register_forward_pre_hook(ask, with_kwargs=True), model.register_forward_hook(keep):
        # In one thread, `states` belong to the pass that has just been read.
        for reads, logits in network.logits(plan.tree, np.unique(nodes), columns, threads=1):
            state, own = states[0].cpu().numpy(), np.isin(plan.nodes, reads)
            if pooled is None:
                pooled = np.zeros((len(pools), state.shape[1]), np.float32)
            part = pooling[:, reads].tocsr()
            touched = np.flatnonzero(np.diff(part.indptr))
            pooled[touched] += part[touched] @ state
            places = np.searchsorted(reads, plan.nodes[own])
            scores[own] = logits.cpu().numpy()[places, targets[own]]
    assert pooled is not None
    pairs = zip(np.split(scores, cuts), pooled.reshape(len(chats), -1), strict=True)
    return [np.concatenate(pair) for pair in pairs]


def _without_rows(chat: Chat) -> Chat:
    return tuple(
        message._replace(spans=tuple(span for span in message.spans if span.kind != "row"))
        for message in chat
    )
