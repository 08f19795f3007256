"""Models that cannot use the fast path still read a shared prompt once."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from promptshear.models.base import Complete, MeanState, Query, ScoreLabels
from promptshear.models.local.engine import stems
from promptshear.models.local.engine.plain import PlainPath, State
from promptshear.models.local.engine.prefix_tree import merge
from promptshear.models.local.loading import Checkpoint
from promptshear.models.local.model import LocalModel
from tests.models.local.plain import (
    PROMPTS,
    ROWS,
    Plain,
    assert_matches,
    chat,
    counting,
    deliver,
    pairs,
)
from tests.tiny_models import build_tiny_model

PHRASES = ["very bad", "very good", "fine"]
SLIDING = {"sliding_window": 12, "layer_types": ["sliding_attention", "full_attention"]}
MAMBA = {"mamba_n_heads": 4, "mamba_d_head": 16, "mamba_d_state": 8, "mamba_chunk_size": 16}
KINDS = {
    "qwen3_5_text": {
        "layer_types": ["linear_attention", "full_attention"],
        "linear_key_head_dim": 8,
        "linear_value_head_dim": 8,
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 4,
    },
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "gpt_oss": SLIDING | {"num_local_experts": 4, "num_experts_per_tok": 2},
    "granitemoehybrid": MAMBA | {"layer_types": ["mamba", "attention"], "num_local_experts": 0},
    "mamba2": {"num_heads": 8, "n_groups": 1, "state_size": 8, "chunk_size": 16},
}


def load(folder, kind):
    name = build_tiny_model(folder, kind, **KINDS[kind])
    return LocalModel(Checkpoint.find(name), chat_template=False), Plain(name)


def assert_same_replies(model, plain, cases):
    limits = [(9, 2, 5)[place % 3] for place in range(len(cases))]
    queries = [Query(chat(*c), Complete(n)) for c, n in zip(cases, limits, strict=True)]
    assert [reply.text for reply in deliver(model, queries)[0]] == [
        plain.reply(plain.text(*case), limit) for case, limit in zip(cases, limits, strict=True)
    ]


def assert_same_states(model, plain, cases):
    queries = [Query(chat(*case), MeanState((chat(*case),), 0)) for case in cases]
    blocks = plain.model.base_model.layers
    for case, found in zip(cases, deliver(model, queries)[0], strict=True):
        seen = []
        with blocks[0].register_forward_hook(lambda *call, seen=seen: seen.append(call[2])):
            plain.model(torch.tensor([plain.ids(plain.text(*case))]), use_cache=False)
        hidden = seen[0][0] if isinstance(seen[0], tuple) else seen[0]
        np.testing.assert_allclose(found, hidden[0, -1], atol=1e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_hybrid_models_match_the_stock_pass_from_a_kept_prompt(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(stems, "_LEAST_SAVED", 10)
    model, plain = load(tmp_path, kind)
    assert model.network.fast_length == 0
    cases = [*pairs(PROMPTS[:2]), (PROMPTS[0], ROWS[0]), ("Review",)]
    with counting(model) as counts:
        assert_matches(model, plain, cases, PHRASES)
    assert sum(counts) < 0.7 * sum(len(plain.ids(plain.text(*case))) for case in cases)
    assert_same_replies(model, plain, cases)
    assert_same_states(model, plain, cases)


def test_a_cache_that_does_not_carry_on_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setattr(stems, "_LEAST_SAVED", 10)
    monkeypatch.setattr(PlainPath, "copied", lambda _, state, rows=1: State(None, state.length))
    model, plain = load(tmp_path, "lfm2")
    assert model.network.plain.state_bytes is None
    assert_matches(model, plain, pairs(PROMPTS[:1]), PHRASES)
    assert_same_replies(model, plain, pairs(PROMPTS[:1]))


@pytest.mark.parametrize("question", [ScoreLabels(("good", "bad")), Complete(1)])
@pytest.mark.parametrize("shares", [True, False])
def test_the_price_is_what_the_plain_path_computes(tmp_path, question, shares):
    model, plain = load(tmp_path, "lfm2")
    assert model.find_shares_stems()
    if not shares:
        model.network.plain.state_bytes = None
    model.info = replace(model.info, fast_length=0, shares_stems=model.find_shares_stems())
    assert model.info.shares_prefixes == shares
    cases = pairs(PROMPTS[:1], [f"{number} stars" for number in range(10)])  # So, no padding.
    with counting(model) as counts:
        usage = deliver(model, [Query(chat(*case), question) for case in cases])[1]
    assert usage.tokens - usage.output_tokens == sum(counts)
    whole = sum(len(plain.ids(plain.text(*case))) for case in cases)
    assert sum(counts) < 0.5 * whole if shares else sum(counts) == whole


def test_the_plan_counts_each_stem_once_and_the_rest_of_every_sequence(monkeypatch):
    monkeypatch.setattr(stems, "_LEAST_SAVED", 4)
    chance = np.random.default_rng(0)
    for _ in range(100):
        sequences = [
            chance.integers(2, size=n) for n in chance.integers(1, 9, chance.integers(1, 30))
        ]
        tree, paths, _ = merge(sequences)
        root, tokens = stems.plan_stems(tree, np.array([path[-1] for path in paths]), share=True)
        waiting, seen = [root], []
        while waiting:
            stem = waiting.pop()
            for place in stem.sequences:
                assert list(paths[place][:-1][: stem.length]) == list(
                    tree.path(stem.below)[: stem.length]
                )
                tokens -= len(paths[place]) - stem.length
            tokens -= sum(own.length - stem.length for own in stem.stems)
            waiting, seen = waiting + stem.stems, seen + stem.sequences
        assert tokens == 0 and sorted(seen) == list(range(len(sequences)))
