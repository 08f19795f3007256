"""Write replies, in waves that are as large as the memory for their keys allows."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby

import numpy as np
import torch
from torch import Tensor
from transformers import LogitsProcessorList, StoppingCriteriaList

from promptshear.models.local.drafts import Draft, Scribe
from promptshear.models.local.forest import merge, shared_length
from promptshear.models.local.head import read_positions
from promptshear.models.local.lanes import in_lanes, lane_count
from promptshear.models.local.network import Network
from promptshear.models.local.recall import GROWTH, Recall

_LEAST_DRAFTS_FOR_A_LANE = 64  # Below this, reading the weights costs more than the arithmetic.


def write(network: Network, scribe: Scribe, drafts: Sequence[Draft]) -> None:
    """Give every draft its reply."""
    if network.head:
        network.head.choose(None, rough=network.dtype != torch.float32)
    fast = []
    for draft in drafts:
        if 1 < len(draft.context) <= network.fast_length - draft.limit:
            fast.append(draft)
        else:
            _write_plainly(network, scribe, draft)
    if not fast:
        return
    lanes = lane_count(network.device)
    wave_lanes = lanes if len(fast) >= lanes * _LEAST_DRAFTS_FOR_A_LANE else 1
    rounds = -(-len(fast) // (wave_lanes * network.capacity.replies))
    allowed = network.capacity.key_bytes / network.bytes_per_token / wave_lanes
    waves = _waves(fast, -(-len(fast) // (wave_lanes * rounds)), allowed)
    work = (partial(_write_wave, network, scribe, wave, lanes // wave_lanes) for wave in waves)
    list(in_lanes(work, wave_lanes))


def _waves(drafts: Sequence[Draft], most: int, allowed: float) -> Iterator[list[Draft]]:
    """At most `most` drafts each, whose keys take the room of at most `allowed` tokens."""
    wave: list[Draft] = []
    groups = longest_shared = longest_own = most_written = 0
    for _, members in groupby(sorted(drafts, key=lambda d: d.group), lambda d: d.group):
        group = sorted(members, key=lambda draft: len(draft.context))
        shared = min(shared_length(group[0].context[:-1], draft.context) for draft in group)
        for draft in group:
            own = len(draft.context) - shared
            sizes = (
                max(longest_shared, shared),
                max(longest_own, own),
                max(most_written, draft.limit),
            )
            groups += draft is group[0]
            tokens = groups * sizes[0] + (len(wave) + 1) * (sizes[1] + sizes[2] + GROWTH)
            if wave and (len(wave) == most or tokens > allowed):
                yield wave
                wave, groups, sizes = [], 1, (shared, own, draft.limit)
            wave.append(draft)
            longest_shared, longest_own, most_written = sizes
    yield wave


@torch.inference_mode()
def _write_wave(network: Network, scribe: Scribe, drafts: Sequence[Draft], lanes: int) -> None:
    # A context's last token is the first step's, so reading the rest needs no logits.
    forest, paths, _ = merge([draft.context[:-1] for draft in drafts])
    recall = Recall(network.keys(forest, lanes), paths, [draft.group for draft in drafts])
    while places := [place for place, draft in enumerate(drafts) if not draft.reply]:
        running = [drafts[place] for place in places]
        tokens = np.array([(draft.written or draft.context)[-1] for draft in running])
        depths = np.array([len(draft.context) + len(draft.written) - 1 for draft in running])
        recall.begin(np.array(places), depths)
        logits = network.forward(recall, tokens, depths, np.arange(len(running)))
        scribe.extend(running, logits.cpu().numpy())


@torch.inference_mode()
def _write_plainly(network: Network, scribe: Scribe, draft: Draft) -> None:
    """Through the model's own `generate`, which knows its kind of cache."""

    def impose_choice(_ids: Tensor, logits: Tensor) -> Tensor:
        scribe.extend([draft], logits.cpu().numpy())
        logits[0, draft.written[-1]] = torch.inf
        return logits

    network.use_attention()
    read_positions.set(network.tensor(np.array([-1])))
    ids = network.tensor(draft.context[None])
    network.model.generate(
        ids,
        attention_mask=torch.ones_like(ids),
        max_new_tokens=draft.limit,
        logits_processor=LogitsProcessorList([impose_choice]),
        stopping_criteria=StoppingCriteriaList([lambda *_, **__: draft.reply is not None]),
    )
