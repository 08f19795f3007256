"""Each signal against the same quantity measured on the stock model."""

import numpy as np
import pytest
import torch

import promptshear
from promptshear.errors import UsageError
from promptshear.models.base import Attribute, Message, Query, ScoreLabels
from promptshear.prompts.template import Span
from tests.jobs import reviews
from tests.models.local.plain import Plain, chat, deliver, engine
from tests.tiny_models import build_tiny_model

BEFORE, AFTER = "Rate this review:", "\nIt was"
PROMPT = BEFORE + "{text}" + AFTER
ROWS = (" a warm film", " dull and far too long")
WEIGHTS = ((1.0, -1.0), (-0.5, 0.5))
STEP = 2e-3


def query(signal, labels=("good", "bad")):
    examples = tuple(chat(PROMPT, row) for row in ROWS)
    return Query(chat(PROMPT), Attribute(examples, labels, WEIGHTS, signal))


def by_token(model, question):
    (by_character,), _ = deliver(model, [question])
    assert len(by_character) == len(BEFORE + AFTER)
    lengths = [len(token) for text in (BEFORE, AFTER) for token in model.split(text)]
    return np.add.reduceat(by_character, np.cumsum(lengths) - lengths)


class Probe:
    """The stock model in float64, with a handle on each of the prompt's tokens."""

    def __init__(self, name, kind):
        self.plain = Plain(name, chat=kind == "chat", masked=kind == "masked")
        self.model = self.plain.model.double()
        self.model.set_attn_implementation("eager")
        self.count = len(self.spell(BEFORE) + self.spell(AFTER))

    def spell(self, text):
        return self.plain.tokenizer(text, add_special_tokens=False).input_ids

    def lay_out(self, row, label):
        """The ids, the places of the prompt's tokens, and the label's places and tokens."""
        ids = self.plain.ids(self.plain.text(PROMPT, row))
        places = []
        for part in map(self.spell, (BEFORE, AFTER)):
            start = next(i for i in range(len(ids)) if ids[i : i + len(part)] == part)
            places += range(start, start + len(part))
        tokens = self.spell(label if self.plain.chat else " " + label)
        reads = [len(ids) - 1 + i for i in range(len(tokens))]
        if self.plain.masked:
            ids[-1:-1] = [self.plain.tokenizer.mask_token_id] * len(tokens)
        else:
            ids += tokens[:-1]
        return torch.tensor([ids]), places, reads, tokens

    def objective(self, labels, bias, scale):
        """`bias` is added to each prompt token's attention scores; `scale` is on its embedding."""
        total = 0.0
        for row, weights in zip(ROWS, WEIGHTS, strict=True):
            for label, weight in zip(labels, weights, strict=True):
                ids, places, reads, tokens = self.lay_out(row, label)
                mask = torch.zeros(1, 1, ids.shape[1], ids.shape[1], dtype=torch.float64)
                if not self.plain.masked:
                    mask = torch.full_like(mask, -1e9).triu(1)
                mask[..., places] += bias
                embedded = self.model.get_input_embeddings()(ids)
                embedded[0, places] *= scale[:, None]
                with self.model.get_output_embeddings().register_forward_pre_hook(
                    lambda _, inputs, reads=reads: inputs[0][:, reads]
                ):
                    logits = self.model(inputs_embeds=embedded, attention_mask=mask).logits
                total += weight * logits[0].log_softmax(-1)[range(len(reads)), tokens].sum()
        return total

    def finite_differences(self, signal, labels):
        def at(nudge):
            rest = torch.zeros_like(nudge)
            bias, scale = (nudge, 1 + rest) if signal == "mask" else (rest, 1 + nudge)
            return self.objective(labels, bias, scale)

        # Some layers round to float32 inside, so the step cannot be tiny.
        nudges = torch.eye(self.count, dtype=torch.float64) * STEP
        return np.array([(at(nudge) - at(-nudge)) / (2 * STEP) for nudge in nudges])


@pytest.fixture(scope="module", params=["causal", "chat", "masked"])
def both(request):
    name = request.getfixturevalue(f"tiny_{request.param}")
    return engine(name), Probe(name, request.param)


@pytest.mark.parametrize("signal", ["mask", "input-x-gradient"])
@pytest.mark.parametrize("labels", [("good", "bad"), ("good", "not so good")])
def test_gradients_match_finite_differences(both, signal, labels):
    model, probe = both
    expected = probe.finite_differences(signal, labels)
    found = by_token(model, query(signal, labels))
    np.testing.assert_allclose(found, expected, atol=0.01 * np.abs(expected).max())


def test_gradient_norm_is_that_of_the_stock_model(both):
    model, probe = both
    ids, places, (read,), (good,) = probe.lay_out(ROWS[0], "good")
    (bad,) = probe.lay_out(ROWS[0], "bad")[3]
    embedded = probe.model.get_input_embeddings()(ids).requires_grad_()
    logits = probe.model(inputs_embeds=embedded).logits[0, read]
    (gradient,) = torch.autograd.grad(logits[good] - logits[bad], embedded)
    question = Attribute((chat(PROMPT, ROWS[0]),), ("good", "bad"), WEIGHTS[:1], "gradient-norm")
    found = by_token(model, Query(chat(PROMPT), question))
    np.testing.assert_allclose(found, gradient[0, places].norm(dim=-1), rtol=1e-3)


@pytest.mark.parametrize(("signal", "layers"), [("attention-first", 1), ("attention-all", 2)])
def test_attention_is_what_the_answer_position_pays(both, signal, layers):
    model, probe = both
    expected = 0
    for row in ROWS:
        ids, places, (read,), _ = probe.lay_out(row, "good")
        attentions = probe.model(ids, output_attentions=True).attentions[:layers]
        expected += sum(layer[0, :, read, places].mean(0) for layer in attentions)
    np.testing.assert_allclose(by_token(model, query(signal)), expected, atol=1e-4)


def test_bfloat16_gradients_follow_float32(tiny_causal):
    exact, rough = (
        by_token(engine(tiny_causal, p), query("mask")) for p in ("float32", "bfloat16")
    )
    np.testing.assert_allclose(rough, exact, atol=0.15 * np.abs(exact).max())


def test_a_system_message_has_numbers_of_its_own(tiny_chat):
    system = Message("system", (Span("Be brief."),))
    examples = tuple((system, *chat(PROMPT, row)) for row in ROWS)
    question = Attribute(examples, ("good", "bad"), WEIGHTS, "gradient-norm")
    (by_character,), _ = deliver(engine(tiny_chat), [Query(examples[0], question)])
    assert len(by_character) == len("Be brief." + BEFORE + AFTER)
    assert by_character[0] == by_character[1] != by_character[2]


def test_a_backward_pass_costs_twice_its_forward_pass(tiny_causal):
    model = engine(tiny_causal)
    forward = model.prepare(
        [Query(chat(PROMPT, row), ScoreLabels(("good", "bad"))) for row in ROWS]
    )
    assert model.prepare([query("mask")]).limit.tokens == 3 * forward.limit.tokens
    assert model.prepare([query("attention-all")]).limit.tokens == forward.limit.tokens


def test_without_gradients_attribution_is_refused(tmp_path):
    model = build_tiny_model(tmp_path / "model", "bloom")
    prompt = "Read this short film review and then say what mood it is in to you {text}\nMood:"
    options = {"prompt": prompt, "budget": "30k-tokens", "answer": "ranked", "unit": "word"}
    with pytest.raises(UsageError, match="Choose another --method"):
        promptshear.optimize(reviews(4), model, out=tmp_path / "a", method="attribution", **options)
