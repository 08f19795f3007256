"""Hidden states at the last token of each text."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from promptshear.models.base import Floats
from promptshear.models.local.engine.head import read_positions
from promptshear.models.local.engine.network import Network
from promptshear.models.local.engine.prefix_tree import Ints, PrefixTree


def mean_states(
    network: Network, tree: PrefixTree, ends: Sequence[Ints], layers: Sequence[int | None]
) -> list[Floats]:
    """For each set of nodes, their mean state after its layer, or after each layer in turn."""
    count = network.model.config.get_text_config().num_hidden_layers
    blocks = next(
        m for m in network.model.modules() if isinstance(m, nn.ModuleList) and len(m) == count
    )
    latest: dict[int, Tensor] = {}

    def note(layer: int, _block: nn.Module, _inputs: Any, output: Any) -> None:
        hidden = output[0] if isinstance(output, tuple) else output
        latest[layer] = hidden.flatten(0, -2)[read_positions.get()].float().cpu()

    nodes, owners = np.concatenate(ends), np.repeat(range(len(ends)), list(map(len, ends)))
    totals: list[Any] = [0.0] * len(ends)
    with ExitStack() as hooks:
        for layer, block in enumerate(blocks):
            hooks.enter_context(block.register_forward_hook(partial(note, layer)))
        # In one thread, `latest` belongs to the chunk that has just been read.
        for reads, _ in network.logits(tree, np.unique(nodes), np.arange(1), threads=1):
            states = torch.stack(list(latest.values()), dim=1).numpy()
            for entry in np.flatnonzero(np.isin(nodes, reads)):
                state, only = states[np.searchsorted(reads, nodes[entry])], layers[owners[entry]]
                totals[owners[entry]] += state.ravel() if only is None else state[only]
    return [total / len(own) for total, own in zip(totals, ends, strict=True)]
