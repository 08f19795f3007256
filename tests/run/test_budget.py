from types import SimpleNamespace

import pytest

import promptshear
from promptshear.config.budget import Budget
from promptshear.errors import UsageError
from promptshear.loop import evaluator
from promptshear.models.local.model import LocalModel
from tests.jobs import PROMPT, on, reviews


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("2m", "120 seconds"),
        ("0.5s", "0.5 seconds"),
        ("2m-tokens", "2,000,000 tokens"),
        ("300K tokens", "300,000 tokens"),
        ("12,500-tokens", "12,500 tokens"),
        ("500-candidates", "500 candidates"),
        ("0.25usd", "0.25 USD"),
    ],
)
def test_spellings(text, read):
    assert str(Budget.parse(text)) == read


@pytest.mark.parametrize("text", ["", "500", 500, "0s", "-1m", "1,50usd", "0,500usd", "0.2-tokens"])
def test_what_could_be_misread_is_refused(text):
    with pytest.raises(UsageError, match="300k-tokens"):
        Budget.parse(text)


def test_a_time_budget_holds(critic_server, tmp_path):
    critic_server.latency = 0.01
    options = on(critic_server, method="random", budget="1.5s")
    result = promptshear.optimize(reviews(5), out=tmp_path / "run", **options)
    assert result.spent.candidates > 0
    assert result.spent.seconds < 2.5


def test_by_default_classes_read_from_replies_get_less_time(tiny_chat, monkeypatch):
    monkeypatch.setattr(LocalModel, "_tokens_per_minute", lambda *_: 40_000)
    rows = [row | {"text": row["text"] * 5} for row in reviews(100)]

    def tokens(answer):
        plan = promptshear.estimate(rows, tiny_chat, test=reviews(2, first=300), answer=answer)
        return Budget.parse(plan.budget).amount

    assert 80_000 < tokens("reply") < 2.2 * 40_000 < 130_000 < tokens("ranked") < 3.6 * 40_000


def test_a_model_that_is_faster_than_planned_spends_its_time(tiny_causal, tmp_path, monkeypatch):
    clock, checked = SimpleNamespace(now=0.0), evaluator.checked

    def timed(batch):
        clock.now += batch.limit.tokens / 1000
        return checked(batch)

    monkeypatch.setattr(LocalModel, "_tokens_per_minute", lambda *_: 60 * 1000 // 3)
    monkeypatch.setattr(evaluator, "checked", timed)
    monkeypatch.setattr(evaluator, "time", SimpleNamespace(monotonic=lambda: clock.now))
    options = {"prompt": PROMPT, "budget": "20s", "answer": "ranked", "set": {"stale_rounds": 999}}
    options |= {"validation": reviews(40, first=100), "test": reviews(2, first=200)}
    result = promptshear.optimize(reviews(15), tiny_causal, out=tmp_path / "run", **options)
    assert 0.85 * 20 < result.spent.seconds <= 20
    assert result.tuned
