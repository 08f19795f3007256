"""A model that cannot use the fast path says so, and pays for what it computes."""

import pytest

import promptshear
from promptshear.models.base import Query, ScoreLabels
from promptshear.prepare.job import Job
from promptshear.storage.documents import read_spec
from tests.jobs import PROMPT, Stopper, findings, reviews
from tests.models.local.plain import chat, deliver, pairs
from tests.tiny_models import build_tiny_model


def test_the_plain_path_is_named_and_priced_also_after_a_stop(tmp_path):
    name = build_tiny_model(tmp_path / "model", "bloom")
    options = {"prompt": PROMPT, "budget": "3k-tokens", "method": "threshold", "answer": "ranked"}
    result = promptshear.optimize(reviews(4), name, out=tmp_path / "whole", **options)
    assert any("cannot use the fast path on any input" in note for note in result.notes)
    assert result.spent.candidates and result.spent.tokens <= 3000

    with pytest.raises(KeyboardInterrupt):
        promptshear.optimize(reviews(4), name, out=tmp_path / "cut", callback=Stopper(2), **options)
    assert findings(promptshear.resume(tmp_path / "cut")) == findings(result)

    model, computed = Job.open(read_spec(result.folder)).target.search, []
    embeddings = model.network.model.get_input_embeddings()
    with embeddings.register_forward_pre_hook(lambda _, ids: computed.append(ids[0].numel())):
        _, usage = deliver(model, [Query(chat(*c), ScoreLabels(("a", "b"))) for c in pairs()])
    assert model.info.shares_stems
    assert usage.tokens <= sum(computed) <= 1.25 * usage.tokens  # Padding is not charged.
