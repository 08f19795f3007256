"""Intervals, and the verdict on a change."""

import math

import numpy as np

from promptshear.models.base import Floats
from promptshear.results.result import Comparison, Measured, Verdict
from promptshear.tasks.base import Outcomes, Task

_Z = 1.959964
_RESAMPLES = 2000
_BATCH = 100
# The largest loss that "no worse" may leave open.
_MARGIN = 0.03


def measure(task: Task, outcomes: Outcomes) -> Measured:
    """Wilson's interval for a share of rows; a bootstrap for any other metric."""
    score, rows = task.score(outcomes), len(outcomes)
    if _is_share(task, outcomes):
        centre = (score + _Z**2 / (2 * rows)) / (1 + _Z**2 / rows)
        half = (
            _Z * math.sqrt(score * (1 - score) / rows + _Z**2 / (4 * rows**2)) / (1 + _Z**2 / rows)
        )
        low, high = max(0.0, centre - half), min(1.0, centre + half)
    else:
        low, high = _interval(_resampled(task, outcomes), score, _unseen(outcomes))
        if outcomes.truth is not None:
            low, high = max(low, -1.0 if task.metric == "mcc" else 0.0), min(high, 1.0)
    return Measured(score=score, interval=(min(low, score), max(high, score)), rows=rows)


def compare(task: Task, before: Outcomes, after: Outcomes, classes: tuple[str, ...]) -> Comparison:
    """A paired bootstrap: both prompts are scored on the same resampled rows."""
    difference, rows = task.score(after) - task.score(before), len(before)
    differences = _resampled(task, after) - _resampled(task, before)
    low, high = _interval(differences, difference, _unseen(before, after))
    if _is_share(task, before) and _is_share(task, after):
        # Bonett and Price's interval holds its level even when few rows changed.
        gained = (np.sum(after.values > before.values) + 1) / (rows + 2)
        lost = (np.sum(after.values < before.values) + 1) / (rows + 2)
        half = _Z * math.sqrt((gained + lost - (gained - lost) ** 2) / (rows + 2))
        low, high = max(-1.0, gained - lost - half), min(1.0, gained - lost + half)
    verdict: Verdict = (
        "better"
        if low > 0
        else "worse"
        if high < 0
        else "no worse"
        if low >= -_MARGIN
        else "inconclusive"
    )
    # Enough rows to put the interval clear of the margin, or of zero if the change is a large loss.
    reach = max(difference + _MARGIN, -difference)
    needed = math.ceil(max(rows + 1, rows * ((high - low) / 2 / reach) ** 2) / 10) * 10
    return Comparison(
        difference=difference,
        interval=(min(low, difference), max(high, difference)),
        verdict=verdict,
        rows_needed=needed if verdict == "inconclusive" else None,
        classes_lost=_classes_lost(before, after, classes),
    )


def _is_share(task: Task, outcomes: Outcomes) -> bool:
    by_row = outcomes.truth is None or task.metric == "accuracy"
    return by_row and bool(np.isin(outcomes.values, (0, 1)).all())


def _resampled(task: Task, outcomes: Outcomes) -> Floats:
    """The same resamples for any outcomes of one size, which is what pairs them."""
    rows = len(outcomes)
    rng = np.random.default_rng(0)
    batches = (
        rng.multinomial(rows, np.full(rows, 1 / rows), _BATCH) for _ in range(_RESAMPLES // _BATCH)
    )
    return np.concatenate(
        [task.resampled_scores(outcomes, counts.astype(float)) for counts in batches]
    )


def _unseen(*outcomes: Outcomes) -> float:
    """Resampling cannot show a kind of row that the sample lacks, which may be 3 in every n.

    In a small class that is far more, so each is given one more row of either kind.
    """
    lacking, truth = min(1.0, 3 / len(outcomes[0])), outcomes[0].truth
    if truth is None:
        return float(lacking * np.ptp([own.values for own in outcomes]))
    values, either = outcomes[-1].values, (0, 1)
    if len(outcomes) > 1:
        values, either = values - outcomes[0].values, (-1, 1)
    classes = [np.append(values[truth == number], either) for number in np.unique(truth)]
    error = math.sqrt(sum(own.var(ddof=1) / (len(own) - 1) for own in classes)) / len(classes)
    return max(lacking, _Z * error)


def _interval(resampled: Floats, estimate: float, least: float) -> tuple[float, float]:
    low, high = np.quantile(resampled, [0.025, 0.975])
    return float(min(low, estimate - least)), float(max(high, estimate + least))


def _classes_lost(before: Outcomes, after: Outcomes, classes: tuple[str, ...]) -> dict[str, float]:
    if before.truth is None:
        return {}
    sizes = np.maximum(np.bincount(before.truth, minlength=len(classes)), 1)
    changes = np.bincount(before.truth, after.values - before.values, len(classes)) / sizes
    return {
        classes[i]: float(changes[i]) for i in np.argsort(changes, kind="stable") if changes[i] < 0
    }
