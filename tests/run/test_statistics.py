import numpy as np
import pytest
from scipy.stats import binomtest

from promptshear.results import statistics
from promptshear.tasks.classification.task import Classification

CLASSES = ("a", "b", "c")
SHARES = (0.7, 0.2, 0.1)
TRIALS = 300
LEAST_COVERAGE = 0.92  # A true 95% falls below this in about one seed of a hundred.


@pytest.fixture
def few_resamples(monkeypatch):
    monkeypatch.setattr(statistics, "_RESAMPLES", 300)


def task_for(metric="accuracy"):
    return Classification("label", CLASSES, CLASSES, metric)


def outcomes(right, truth=None):
    truth = np.arange(len(right)) % 3 if truth is None else truth
    return task_for().from_choices(np.where(right, truth, (truth + 1) % 3), truth)


def pair(rng, rows):
    """Two prompts that are right on 70% and 78% of rows, mostly the same ones."""
    truth, ease = rng.choice(3, rows, p=SHARES), rng.random(rows)
    return outcomes(ease < 0.7, truth), outcomes((ease > 0.04) & (ease < 0.82), truth)


def test_wilsons_interval_takes_an_effective_size_that_is_not_whole():
    groups = [0, 0, 0, 1, 2, 3]  # Kish's size is 3 with the first six rows, and 49/13 with seven.
    lows = [
        statistics.measure(task_for(), outcomes(np.ones(len(own), bool)), own).interval[0]
        for own in (groups, [*groups, 4])
    ]
    assert lows == pytest.approx([size / (size + 1.959964**2) for size in (3, 49 / 13)])


@pytest.mark.parametrize(("right", "rows"), [(0, 10), (7, 20), (80, 80), (610, 1000)])
def test_accuracy_gets_wilsons_interval(right, rows):
    measured = statistics.measure(task_for(), outcomes(np.arange(rows) < right))
    expected = binomtest(right, rows).proportion_ci(method="wilson")
    assert (measured.score, measured.rows) == (right / rows, rows)
    assert measured.interval == pytest.approx(tuple(expected), abs=1e-6)


@pytest.mark.parametrize("rows", [30, 150])
@pytest.mark.parametrize("metric", ["accuracy", "macro-f1", "balanced-accuracy", "mcc"])
def test_intervals_cover_the_truth(metric, rows, few_resamples):
    task, rng = task_for(metric), np.random.default_rng(0)
    first, second = map(task.score, pair(rng, 200_000))
    covered = []
    for _ in range(TRIALS):
        before, after = pair(rng, rows)
        low, high = statistics.measure(task, before).interval
        least, most = statistics.compare(task, before, after).interval
        covered.append((low <= first <= high, least <= second - first <= most))
    assert np.mean(covered, axis=0).min() >= LEAST_COVERAGE


def compared(rows, gained, lost):
    place = np.arange(rows)
    before, after = place >= gained, (place < gained) | (place >= gained + lost)
    return statistics.compare(task_for(), outcomes(before), outcomes(after))


@pytest.mark.parametrize(
    ("rows", "gained", "lost", "verdict"),
    [
        (100, 20, 2, "better"),
        (100, 2, 20, "worse"),
        (1000, 5, 5, "no worse"),
        (20, 3, 1, "inconclusive"),
        (10, 0, 0, "inconclusive"),
        (4, 2, 0, "inconclusive"),
    ],
)
def test_verdicts(rows, gained, lost, verdict):
    change = compared(rows, gained, lost)
    assert change.verdict == verdict
    assert change.difference == pytest.approx((gained - lost) / rows)
    assert (change.rows_needed is not None) == (verdict == "inconclusive")


def test_the_rows_said_to_be_needed_settle_it():
    times = -(-compared(50, 4, 3).rows_needed // 50)
    assert compared(50 * times, 4 * times, 3 * times).verdict != "inconclusive"


def test_a_class_that_lost_is_named_though_the_total_rose():
    truth = np.array([0] * 8 + [1] * 2)
    change = statistics.compare(
        task_for(), outcomes(truth == 1, truth), outcomes(truth == 0, truth)
    )
    assert change.difference > 0
    assert change.classes_lost == {"b": -1}
