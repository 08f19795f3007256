"""Int8 steers the search, and touches no figure that is reported."""

import numpy as np
import pytest
import torch

import promptshear
from promptshear.errors import UsageError
from promptshear.models.base import Complete, ScoreLabels
from promptshear.models.local import int8
from promptshear.models.local.kernels import can_pack
from promptshear.models.local.screening import ScreeningModel
from tests.jobs import PROMPT, Stopper, findings, reviews
from tests.models.local.plain import ask, engine, pairs
from tests.tiny_models import GPT2, SMOLLM, build_tiny_model

needs_int8 = pytest.mark.skipif(
    not can_pack(torch.device("cpu"), torch.bfloat16), reason="This CPU has no fast int8."
)
LABELS = ScoreLabels(("terrible", "great"))


def margins(model):
    return np.diff(ask(model, pairs(), LABELS))


@needs_int8
@pytest.mark.parametrize("name", [GPT2, SMOLLM])
def test_rough_scores_are_near_the_exact_ones_and_leave_them_alone(name):
    exact = engine(name, "bfloat16", chat_template=False)
    rough, before = ScreeningModel.of(exact), margins(exact)
    assert 0 < np.abs(margins(rough) - before).mean() < 0.3 * np.abs(before).mean()
    assert (margins(exact) == before).all()
    assert rough.info.identity != exact.info.identity
    assert ask(rough, pairs(), Complete(6)) == ask(exact, pairs(), Complete(6))


@needs_int8
def test_a_model_that_int8_would_distort_is_scored_exactly(monkeypatch):
    monkeypatch.setattr(int8, "_TOLERANCE", 0.001)
    exact = engine.__wrapped__(GPT2, "bfloat16")
    assert (margins(ScreeningModel.of(exact)) == margins(exact)).all()


@needs_int8
def test_finalists_are_scored_exactly_and_a_stopped_run_resumes(tmp_path, monkeypatch):
    model = build_tiny_model(tmp_path / "model", n_inner=512, initializer_range=0.05)
    rough_calls, call = [], int8._Twin.__call__
    monkeypatch.setattr(int8._Twin, "__call__", lambda *a: rough_calls.append(1) or call(*a))
    counts = {}

    class Counter(Stopper):
        def update(self, status):
            counts.setdefault(status.stage, len(rough_calls))

    options = {"prompt": PROMPT, "budget": "8k-tokens", "dtype": "bfloat16", "screening": "int8"}
    whole = promptshear.optimize(reviews(), model, out=tmp_path / "a", watcher=Counter(), **options)
    assert 10 < counts["Selecting"] == len(rough_calls)
    assert whole.model.screened and "screened in int8" in (tmp_path / "a/report.html").read_text()
    with pytest.raises(KeyboardInterrupt):
        promptshear.optimize(reviews(), model, out=tmp_path / "b", watcher=Stopper(5), **options)
    assert findings(promptshear.resume(tmp_path / "b")) == findings(whole)


@pytest.mark.parametrize("options", [{"dtype": "float32"}, {"task": "generate"}, {"workers": 2}])
def test_screening_is_refused_where_it_would_do_nothing(tiny_causal, tmp_path, options):
    with pytest.raises(UsageError, match="--screening int8 is for"):
        promptshear.optimize(reviews(), tiny_causal, out=tmp_path, screening="int8", **options)
