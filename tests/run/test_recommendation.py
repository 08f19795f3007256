import numpy as np
import pytest

from promptshear.results import statistics
from promptshear.results.recommendation import recommend
from promptshear.results.result import Entry
from promptshear.tasks.classification.task import Classification

CLASSES = ("a", "b", "c")
TASK = Classification("label", CLASSES, CLASSES)


def entries(size=100, validation=(0.5, 0.6, 0.7), **right):
    """From the rows of each class that each result gets right: a count, or a range."""
    truth, found, outcomes = np.repeat([0, 1, 2], size), {}, {}
    for (name, own), chosen_on in zip(right.items(), validation, strict=False):
        hits = [n in (range(r) if isinstance(r, int) else r) for r in own for n in range(size)]
        outcomes[name] = TASK.from_choices(np.where(hits, truth, (truth + 1) % 3), truth)
        change = statistics.compare(TASK, outcomes["start"], outcomes[name])
        test = statistics.measure(TASK, outcomes[name])
        found[name] = Entry(
            prompt="", length=0, validation=chosen_on, parts=[], test=test, change=change
        )
    return found


SHUFFLED = [range(30, 100)] * 3


@pytest.mark.parametrize(
    ("results", "cost", "expected", "reason"),
    [
        (entries(start=[50] * 3, best=[70] * 3), 3, ("best", True), "20.0 points above"),
        (entries(start=[70] * 3, best=[50] * 3), 0.1, ("start", True), "below the start"),
        (entries(start=[40] * 3, best=[100, 100, 2]), 0.1, ("start", True), "never finds 'c'"),
        (entries(start=[10] * 3, best=[34] * 3), 0.1, ("start", True), "constant answer"),
        (entries(start=[70] * 3, best=[70] * 3), 0.5, ("best", True), "no worse"),
        (entries(start=[70] * 3, best=[70] * 3), 1, ("start", True), "not clearly better"),
        (entries(start=[70] * 3, best=SHUFFLED), 0.5, ("best", False), "unproven"),
        (entries(start=[70] * 3, best=SHUFFLED), 2, ("start", True), "not clearly better"),
        (entries(start=[71] * 3, best=SHUFFLED), 0.5, ("start", True), "may be chance"),
        (entries(start=[50] * 3, best=[70] * 3, tuned=[80] * 3), 1, ("tuned", True), "30.0"),
        (entries(start=[50] * 3, best=[70] * 3, tuned=[65] * 3), 1, ("best", True), "20.0"),
        (entries(start=[50] * 3, best=[70] * 3, tuned=[70, 70, 71]), 1, ("best", True), "20.0"),
        (entries(start=[50] * 3, best=[40] * 3, tuned=[65] * 3), 1, ("tuned", True), "15.0"),
        (
            entries(validation=(0.5, 0.7, 0.6), start=[50] * 3, best=[70] * 3, tuned=[80] * 3),
            1,
            ("best", True),
            "20.0",
        ),
    ],
)
def test_the_recommendation(results, cost, expected, reason):
    found = recommend(results, 1 / 3, {"start": 1, "best": cost, "tuned": cost})
    assert found[:2] == expected and reason in found.reason
