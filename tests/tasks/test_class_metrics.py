from functools import partial

import numpy as np
import pytest
from sklearn import metrics

from promptshear.tasks.base import UNREADABLE
from promptshear.tasks.classification.metrics import CLASS_METRICS
from promptshear.tasks.classification.task import Classification

CLASSES = tuple("abcde")


def macro_f1(truth, predicted, **options):
    """An unreadable reply is a miss, but not a class of its own."""
    labels = sorted({*truth, *predicted} - {UNREADABLE})
    return metrics.f1_score(truth, predicted, labels=labels, average="macro", **options)


REFERENCES = {
    "accuracy": metrics.accuracy_score,
    "balanced-accuracy": metrics.balanced_accuracy_score,
    "macro-f1": partial(macro_f1, zero_division=0),
    "mcc": metrics.matthews_corrcoef,
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("metric", CLASS_METRICS)
def test_metrics_match_scikit_learn_on_rows_and_on_resamples(metric):
    task, rng = Classification("label", CLASSES, CLASSES, metric), np.random.default_rng(0)
    for _ in range(60):
        rows = rng.integers(1, 40)
        truth = rng.integers(0, rng.integers(1, 6), rows)
        guesses = rng.integers(UNREADABLE, rng.integers(1, 6), rows)
        predicted = np.where(rng.random(rows) < rng.random(), truth, guesses)
        outcomes = task.from_choices(predicted, truth)
        assert task.score(outcomes) == pytest.approx(REFERENCES[metric](truth, predicted))
        drawn = rng.integers(0, rows, rows)
        counts = np.bincount(drawn, minlength=rows)[None].astype(float)
        expected = REFERENCES[metric](truth[drawn], predicted[drawn])
        assert task.resampled_scores(outcomes, counts)[0] == pytest.approx(expected)
