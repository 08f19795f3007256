"""Whatever the architecture, the engine gives the answers of a plain forward pass."""

import numpy as np
import pytest

from promptshear.models.base import Complete
from promptshear.models.local.loading import Checkpoint
from promptshear.models.local.model import LocalModel, default_precisions
from tests.models.local.plain import PROMPTS, ROWS, Plain, ask, assert_matches, pairs, probabilities
from tests.tiny_models import GPT2, ROBERTA, SMOLLM, build_tiny_model

WORDS = ["terrible", "great"]
PHRASES = ["very bad", "very good", "fine"]
WINDOW = 12
SLIDING = {"sliding_window": WINDOW, "layer_types": ["sliding_attention", "full_attention"]}
# Each architecture's settings, and the longest input that may take the fast path.
TINY = {
    "qwen3": ({}, np.inf),
    "qwen2": (SLIDING | {"use_sliding_window": True}, np.inf),
    "gemma3_text": (SLIDING | {"final_logit_softcapping": 3.0}, np.inf),
    "gpt_neox": ({}, np.inf),
    "gemma2": (SLIDING | {"attn_logit_softcapping": 2.0}, 0),
    "lfm2": ({"layer_types": ["conv", "full_attention"]}, 0),
    "bloom": ({}, 0),
}


def load(name, precision="float32", **options):
    return LocalModel(Checkpoint.find(name), precision, **options)


@pytest.mark.parametrize(
    ("name", "chat"), [(GPT2, False), (SMOLLM, False), (SMOLLM, True), (ROBERTA, False)]
)
def test_real_models_match_on_the_fast_path(name, chat):
    model = load(name, chat_template=chat)
    plain = Plain(name, chat=chat, masked=name == ROBERTA)
    assert model.network.fast_length == np.inf
    cases = pairs(PROMPTS[:2], ROWS[1:])
    assert_matches(model, plain, cases, WORDS)
    assert_matches(model, plain, cases[:1], PHRASES)
    if name != ROBERTA:
        replies = ask(model, cases, Complete(6))
        for place in (0, 3):
            assert replies[place].text == plain.reply(plain.text(*cases[place]), 6)


# Where bfloat16 is emulated, no run uses it unasked, and GPT-2 is a hundred times slower.
@pytest.mark.parametrize("name", [SMOLLM, ROBERTA] + [GPT2] * ("bfloat16" in default_precisions()))
def test_bfloat16_stays_close_on_the_fast_path(name):
    model = load(name, "bfloat16", chat_template=False)
    assert model.network.fast_length == np.inf
    cases = pairs(PROMPTS[:2], ROWS[:2])
    plain = Plain(name, masked=name == ROBERTA)
    expected = plain.probabilities(cases, WORDS)
    np.testing.assert_allclose(probabilities(model, cases, WORDS), expected, atol=0.05)
    if name != ROBERTA:
        counting = "1, 2, 3, 4, 5, 6,"
        assert ask(model, [(counting,)], Complete(5))[0].text == plain.reply(counting, 5)


@pytest.mark.parametrize("kind", TINY)
def test_other_architectures_match_on_the_path_that_is_right(kind, tmp_path):
    settings, fast_length = TINY[kind]
    name = build_tiny_model(tmp_path, kind, **settings)
    model, plain = load(name, chat_template=False), Plain(name)
    assert model.network.fast_length == fast_length
    cases = pairs(rows=ROWS[:2])
    assert max(len(plain.ids(plain.text(*case))) for case in cases) > 2 * WINDOW
    assert_matches(model, plain, cases, WORDS)
    assert_matches(model, plain, cases[:2], PHRASES)
    replies = ask(model, cases, Complete(WINDOW + 2))
    assert [r.text for r in replies] == [plain.reply(plain.text(*c), WINDOW + 2) for c in cases]


def test_long_inputs_take_the_plain_path_where_rope_changes_with_length(tmp_path):
    rope = {
        "rope_type": "longrope",
        "rope_theta": 10000.0,
        "short_factor": [1.0] * 4,
        "long_factor": [8.0] * 4,
        "original_max_position_embeddings": 24,
    }
    name = build_tiny_model(tmp_path, "llama", rope_parameters=rope)
    model = load(name, chat_template=False)
    assert model.network.fast_length == 24
    assert_matches(model, Plain(name), pairs(), WORDS)
