"""What every method in the registry must do, on a tiny local model."""

from itertools import count

import pytest

import promptshear
from promptshear.loop.driver import Driver
from promptshear.search.registry import METHODS
from promptshear.search.requests import Score
from tests.fake_server import MODEL, fake_server
from tests.jobs import PROMPT, Stopper, findings, journal, reviews, rewriter

BUDGETS = {"tokens": 6000, "candidates": 12}
TEST = reviews(5, first=100)


@pytest.fixture(scope="module")
def rewriter_url():
    with fake_server(rewriter) as server:
        yield server.url


@pytest.fixture(
    scope="module", params=[name for name in METHODS if name not in ("shrink", "readout")]
)
def optimize(request, tiny_causal, rewriter_url, tmp_path_factory):
    root, numbers = tmp_path_factory.mktemp(request.param), count()
    options = {"method": request.param, "prompt": PROMPT, "test": TEST, "dtype": "float32"}
    if request.param == "spell":
        options |= {"rewriter": MODEL, "rewriter_url": rewriter_url}

    def run(unit="tokens", **changes):
        changes.setdefault("out", root / str(next(numbers)))
        budget = f"{BUDGETS[unit]}-{unit}"
        return promptshear.optimize(reviews(10), tiny_causal, budget=budget, **options | changes)

    return run


@pytest.fixture(scope="module")
def first(optimize):
    """For each kind of budget: a result, its number of updates and every prompt scored."""
    runs = {}
    for unit in BUDGETS:
        callback, scored = Stopper(), []

        def spy(driver, request, answer=Driver._answer, scored=scored):
            scored += request.prompts if isinstance(request, Score) else []
            return answer(driver, request)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Driver, "_answer", spy)
            runs[unit] = optimize(unit, callback=callback), callback.updates, scored
    return runs


@pytest.mark.parametrize("unit", BUDGETS)
def test_the_budget_holds(first, unit):
    result, *_ = first[unit]
    assert result.spent.candidates > 0
    assert getattr(result.spent, unit) <= BUDGETS[unit]


@pytest.mark.parametrize("unit", BUDGETS)
def test_a_seed_gives_one_result_even_if_the_run_is_interrupted(optimize, first, unit, tmp_path):
    result, updates, _ = first[unit]
    with pytest.raises(KeyboardInterrupt):
        optimize(unit, out=tmp_path / "run", callback=Stopper(updates // 2))
    assert findings(promptshear.resume(tmp_path / "run", trust=True)) == findings(result)


def test_every_candidate_keeps_frozen_text_and_placeholders(first):
    for result, _, scored in first.values():
        assert result.start.template.source == PROMPT
        assert len(set(scored)) > 1
        for prompt in scored:
            assert "<keep>Use one word.</keep>" in prompt.source
            assert prompt.slots == ("text",)


def test_test_rows_steer_nothing(optimize, first):
    flipped = {"negative": "positive", "positive": "negative"}
    others = [{"text": f"{row['text']} again", "label": flipped[row["label"]]} for row in TEST[3:]]
    others[0]["text"] += " a" * 975  # It only just fits the context.
    one, other = first["tokens"][0], optimize(test=others)

    def choices(result):
        steps = [(s.request, s.usage) for s in journal(result.folder) if s.phase == 0]
        return (
            steps,
            result.best.prompt,
            result.tuned and (result.tuned.prompt, result.tuned.readout),
        )

    assert one.start.test != other.start.test
    assert choices(one) == choices(other)
