"""What each character of a prompt contributes to its labels' scores."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from promptshear.models.base import Attribute, Chat, Floats, Signal
from promptshear.models.local.encoding import Encoder
from promptshear.models.local.engine.network import Network
from promptshear.models.local.scoring.scoring_plan import ScoringPlan


def attribute(network: Network, encoder: Encoder, plan: ScoringPlan, question: Attribute) -> Floats:
    if plan.tree.longest > network.fast_length:
        return np.empty(0, np.float32)
    by_node = _by_node(network, plan, np.ravel(question.weights), question.signal)
    for copy, path in plan.copies:
        by_node[path] += by_node[copy]
    # A node that examples share holds the sum over all of them, so it is counted once.
    by_node /= np.maximum(np.bincount(np.concatenate(plan.paths), minlength=len(by_node)), 1)
    return np.sum(
        [
            _by_template_character(encoder, chat, by_node[path].tolist())
            for chat, path in zip(question.examples, plan.paths, strict=True)
        ],
        axis=0,
        dtype=np.float32,
    )


def _by_node(network: Network, plan: ScoringPlan, weights: Floats, signal: Signal) -> Floats:
    tree = plan.tree
    chunk = network.chunk(tree, np.arange(len(tree)))
    reads = np.unique(plan.nodes)
    columns = None if plan.needs_normaliser else np.unique(plan.targets)
    assert network.head
    network.head.choose(None if columns is None else network.tensor(columns))

    def objective() -> Tensor:
        logits = network.forward(chunk, tree.tokens, tree.depths, reads)
        if columns is None:
            logits = logits.log_softmax(-1)
        targets = plan.targets if columns is None else np.searchsorted(columns, plan.targets)
        picked = logits[np.searchsorted(reads, plan.nodes), targets]
        return picked @ torch.from_numpy(weights[plan.owners]).to(picked)

    if signal == "mask":
        chunk.key_bias = torch.zeros(len(tree), device=network.device, requires_grad=True)
        return _array(torch.autograd.grad(objective(), chunk.key_bias)[0])
    if signal in ("attention-first", "attention-all"):
        layers: list[Floats] = []
        chunk.observer = lambda *call: layers.append(_attention_received(plan, *call))
        objective()
        return layers[0] if signal == "attention-first" else np.sum(layers, axis=0)
    embedded: list[Tensor] = []
    with network.model.get_input_embeddings().register_forward_hook(
        lambda _module, _inputs, output: embedded.append(output.requires_grad_())
    ):
        gradient = torch.autograd.grad(objective(), embedded[0])[0][0].float()
    if signal == "gradient-norm":
        return _array(gradient.norm(dim=-1))
    return _array((gradient * embedded[0][0].detach()).sum(-1))


def _array(tensor: Tensor) -> Floats:
    return np.asarray(tensor.cpu().numpy())


def _attention_received(
    plan: ScoringPlan, query: Tensor, key: Tensor, scale: float | None
) -> Floats:
    """The attention that each example's answer position pays to each of its tokens."""
    key = key.repeat_interleave(query.shape[1] // key.shape[1], dim=1)
    received = np.zeros(len(key), np.float32)
    for path in plan.paths:
        reader = np.intersect1d(path, plan.nodes)[0]
        scores = torch.einsum("hd,thd->ht", query[reader].float(), key[path].float())
        received[path] += (
            (scores * (scale or key.shape[-1] ** -0.5)).softmax(-1).mean(0).cpu().numpy()
        )
    return received


def _by_template_character(encoder: Encoder, chat: Chat, by_token: Sequence[float]) -> Floats:
    text, offsets = encoder.encode_with_offsets(chat)
    by_character = np.zeros(len(text))
    for (start, end), value in zip(offsets, by_token, strict=False):
        by_character[start:end] += value / max(end - start, 1)
    pieces = []
    cursor = 0
    for span in (span for message in chat for span in message.spans):
        # A chat template may trim a message, and adds text of its own between messages.
        core = span.text.strip()
        found = max(text.find(core, cursor), cursor)
        cursor = found + len(core)
        if span.kind == "template":
            start = found - (len(span.text) - len(span.text.lstrip())) * bool(core)
            pieces.append(by_character.take(np.arange(len(span.text)) + start, mode="clip"))
    return np.concatenate(pieces)
