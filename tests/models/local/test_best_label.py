"""The best-first walk finds the label that scoring them all would."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

import promptshear
from promptshear.models.base import BestLabel, ScoreLabels
from tests.jobs import PROMPT, reviews
from tests.models.local.plain import ask, counting, engine, pairs

PHRASES = tuple(
    map(" ".join, product(["card", "cash", "top", "pin"], ["lost", "fee"], ["now", "abroad"]))
)
CASES = pairs(rows=["Warm and funny.", "Dull.", "Dull.", "Dull. All in all it was card", "Meh", ""])


@pytest.mark.parametrize("fixture", ["tiny_causal", "tiny_chat"])
@pytest.mark.parametrize("labels", [PHRASES, (*PHRASES, "card", "cash fee"), ("good", "bad")])
@pytest.mark.parametrize("cached_tokens", [1, 5000])
def test_the_winner_and_its_score_are_exact(request, monkeypatch, fixture, labels, cached_tokens):
    model = engine(request.getfixturevalue(fixture))
    network = model.network
    room = cached_tokens * network.bytes_per_token
    monkeypatch.setattr(network, "capacity", replace(network.capacity, cache_bytes=room))
    monkeypatch.setattr(network, "_cache", None)
    exact, found = (np.array(ask(model, CASES, kind(labels))) for kind in (ScoreLabels, BestLabel))
    assert found.argmax(1).tolist() == exact.argmax(1).tolist()
    np.testing.assert_allclose(found.max(1), exact.max(1), atol=1e-4)
    assert (found >= exact - 1e-4).all()


def test_predict_reads_fewer_tokens_and_probabilities_stay_exact(tiny_causal, tmp_path):
    words = {"negative": "bad", "positive": "good " * 24 + "indeed"}
    options = {"prompt": PROMPT, "budget": "2k-tokens", "answer": "ranked", "label_words": words}
    result = promptshear.optimize(reviews(4), tiny_causal, out=tmp_path / "run", **options)
    predictor, rows = promptshear.load(result.folder, use="best"), reviews(3, first=20)
    model = predictor.pipeline.models["target"]
    with counting(model) as walked:
        outputs = predictor.predict(rows)
    model.forget()
    with counting(model) as scored:
        chances = predictor.predict_proba(rows)
    assert outputs == [max(own, key=own.get) for own in chances]
    assert sum(walked) < sum(scored) - 10 * len(rows)
    assert {own.probabilities for own in predictor.stream(rows)} == {None}
