"""Intervals, and the verdict on a change."""

import math
from collections.abc import Sequence

import numpy as np

from promptshear.models.base import Floats
from promptshear.results.result import Comparison, Cutoff, Measured, Verdict
from promptshear.tasks.base import Ints, Outcomes, Task

_Z = 1.959964
_RESAMPLES = 2000
_BATCH = 100
# The largest loss that "no worse" may leave open.
_MARGIN = 0.03
# A class has collapsed if it keeps under this share of its right answers, and loses this many.
_COLLAPSE_SHARE, _COLLAPSE_ROWS = 0.2, 3


def measure(task: Task, outcomes: Outcomes, groups: Sequence[int] = ()) -> Measured:
    """Wilson's interval for a share of rows; a bootstrap for any other metric.

    Rows with the same number in `groups` count once.
    """
    score, clusters = task.score(outcomes), _clusters(groups, len(outcomes))
    if _is_share(task, outcomes):
        # SciPy's `binomtest` takes only whole counts, and an effective size is seldom one.
        size = _effective_size(clusters)
        centre = (score + _Z**2 / (2 * size)) / (1 + _Z**2 / size)
        half = (
            _Z * math.sqrt(score * (1 - score) / size + _Z**2 / (4 * size**2)) / (1 + _Z**2 / size)
        )
        low, high = max(0.0, centre - half), min(1.0, centre + half)
    else:
        resampled = _resampled(task, outcomes, clusters)
        low, high = _interval(resampled, score, _unseen(clusters, outcomes))
        if outcomes.truth is not None:
            low, high = max(low, -1.0 if task.metric == "mcc" else 0.0), min(high, 1.0)
    count = int(clusters.max()) + 1
    return Measured(
        score=score,
        interval=(min(low, score), max(high, score)),
        rows=len(outcomes),
        groups=count if count < len(outcomes) else None,
    )


def compare(
    task: Task, before: Outcomes, after: Outcomes, groups: Sequence[int] = ()
) -> Comparison:
    """A paired bootstrap: both prompts are scored on the same resampled groups."""
    difference, rows = task.score(after) - task.score(before), len(before)
    clusters = _clusters(groups, rows)
    if _is_share(task, before) and _is_share(task, after):
        # Bonett and Price's interval holds its level even when few rows changed.
        size = _effective_size(clusters)
        gained = (size * np.mean(after.values > before.values) + 1) / (size + 2)
        lost = (size * np.mean(after.values < before.values) + 1) / (size + 2)
        half = _Z * math.sqrt((gained + lost - (gained - lost) ** 2) / (size + 2))
        low, high = max(-1.0, gained - lost - half), min(1.0, gained - lost + half)
    else:
        differences = _resampled(task, after, clusters) - _resampled(task, before, clusters)
        low, high = _interval(differences, difference, _unseen(clusters, before, after))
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
        classes_lost=_classes_lost(before, after, task.classes),
        collapsed=collapsed(task, before, after),
    )


def collapsed(task: Task, before: Outcomes, after: Outcomes) -> list[str]:
    if before.truth is None:
        return []
    old, new = (np.bincount(before.truth, o.values, len(task.classes)) for o in (before, after))
    fell = (new < _COLLAPSE_SHARE * old) & (old - new >= _COLLAPSE_ROWS)
    return [task.classes[number] for number in np.flatnonzero(fell)]


def _clusters(groups: Sequence[int], rows: int) -> Ints:
    return np.unique(groups, return_inverse=True)[1] if len(groups) else np.arange(rows)


def _effective_size(clusters: Ints) -> float:
    """Kish's: the number of groups if all are of one size, and fewer if some are much larger."""
    return float(len(clusters) ** 2 / np.sum(np.bincount(clusters) ** 2))


def _is_share(task: Task, outcomes: Outcomes) -> bool:
    by_row = outcomes.truth is None or task.metric == "accuracy"
    return by_row and bool(np.isin(outcomes.values, (0, 1)).all())


def _resampled(task: Task, outcomes: Outcomes, clusters: Ints) -> Floats:
    """The same resamples for any outcomes of one size, which is what pairs them."""
    count = clusters.max() + 1
    rng = np.random.default_rng(0)
    batches = (
        rng.multinomial(count, np.full(count, 1 / count), _BATCH)
        for _ in range(_RESAMPLES // _BATCH)
    )
    return np.concatenate(
        [task.resampled_scores(outcomes, counts[:, clusters].astype(float)) for counts in batches]
    )


def _unseen(clusters: Ints, *outcomes: Outcomes) -> float:
    """Resampling cannot show a kind of row that the sample lacks, which may be 3 in every n.

    In a small class that is far more, so each is given one more row of either kind.
    """
    size = _effective_size(clusters)
    lacking, truth = min(1.0, 3 / size), outcomes[0].truth
    if truth is None:
        return float(lacking * np.ptp([own.values for own in outcomes]))
    values, either = outcomes[-1].values, (0, 1)
    if len(outcomes) > 1:
        values, either = values - outcomes[0].values, (-1, 1)
    classes = [np.append(values[truth == number], either) for number in np.unique(truth)]
    error = math.sqrt(sum(own.var(ddof=1) / (len(own) - 1) for own in classes)) / len(classes)
    return max(lacking, _Z * error * math.sqrt(len(clusters) / size))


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


def cutoffs(outcomes: Outcomes) -> list[Cutoff]:
    """The probabilities are fixed, so that the test rows choose nothing."""
    if outcomes.logprobs is None:
        return []
    top = np.exp(outcomes.logprobs.max(axis=1))
    return [
        Cutoff(probability=least, answered=sure.mean(), accuracy=outcomes.values[sure].mean())
        for least in (0.0, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
        if (sure := top >= least).any()
    ]
