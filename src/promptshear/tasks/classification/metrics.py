"""Classification metrics, from each class's count of hits, true rows and predicted rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from promptshear.models.base import Floats


def _ratio(top: NDArray[Any], bottom: NDArray[Any]) -> Floats:
    return np.asarray(top / np.maximum(bottom, 1e-12))


def _accuracy(hits: Floats, actual: Floats, predicted: Floats) -> Floats:
    return _ratio(hits.sum(-1), actual.sum(-1))


def _balanced_accuracy(hits: Floats, actual: Floats, predicted: Floats) -> Floats:
    return _ratio(_ratio(hits, actual).sum(-1), (actual > 0).sum(-1))


def _macro_f1(hits: Floats, actual: Floats, predicted: Floats) -> Floats:
    return _ratio(_ratio(2 * hits, actual + predicted).sum(-1), (actual + predicted > 0).sum(-1))


def _mcc(hits: Floats, actual: Floats, predicted: Floats) -> Floats:
    rows = actual.sum(-1)
    unreadable = rows - predicted.sum(-1)  # Counted as one more predicted class.
    covariance = hits.sum(-1) * rows - (actual * predicted).sum(-1)
    spread = (rows**2 - (predicted**2).sum(-1) - unreadable**2) * (rows**2 - (actual**2).sum(-1))
    return np.where(spread > 1e-9, _ratio(covariance, np.sqrt(np.maximum(spread, 0))), 0.0)


# Classes lie along the last axis, so one call scores many resamples or candidates.
CLASS_METRICS: dict[str, Callable[[Floats, Floats, Floats], Floats]] = {
    "accuracy": _accuracy,
    "balanced-accuracy": _balanced_accuracy,
    "macro-f1": _macro_f1,
    "mcc": _mcc,
}
