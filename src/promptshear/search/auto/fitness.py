"""How good a prompt is: exactly from all the rows, or as a forecast from a few."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from promptshear.models.base import Floats
from promptshear.tasks.base import Outcomes, Task
from promptshear.tasks.classification.metrics import CLASS_METRICS

_SOFTNESS = 0.6
_LOWEST_LOGPROB = -20
_PRIOR_ROWS = 20  # A forecast half believes what this many rows say beyond a shift.
_PRIOR_ROWS_FOR_SCALE = 8
_LEAD_SOFTNESS = 0.5  # In nats.
_LOPSIDED_COST = 0.25
_DISTURBANCE_COST = 0.08  # Edits that move rows about at random tend to do harm.


class Forecast(NamedTuple):
    value: float
    doubt: float  # Its standard error.


class MetricFitness:
    """The task's own metric. A child is forecast by its paired difference from its parent."""

    uses_shifts = False

    def __init__(self, task: Task) -> None:
        self._task = task

    def exact(self, outcomes: Outcomes) -> float:
        return self._task.score(outcomes)

    def forecast(self, parent: Outcomes, child: Outcomes, places: Sequence[int]) -> Forecast:
        """`child` holds the outcomes of the rows at `places` in `parent`."""
        gain = self.exact(child) - self.exact(parent[places])
        trust = _trust(len(child), len(parent))
        return _hedged(
            self.exact(parent) + trust * gain, child.values - parent.values[places], trust
        )

    def together(self, parent: Outcomes, children: Sequence[Outcomes], at: Sequence[int]) -> float:
        """A forecast for the children's edits all made at once."""
        base = self.exact(parent)
        return base + sum(self.forecast(parent, child, at).value - base for child in children)


class SmoothFitness(MetricFitness):
    """The metric over soft predictions, which tells apart prompts that get the same rows right.

    Most of what an edit does is to shift every row's label scores alike. A few rows measure that
    shift, and the parent's scores on all the rows then show what it is worth.

    With `patience` above zero, that share of fitness is measured with the prompt's bias towards
    some labels taken out: later edits can mend a bias, but not a blindness to the classes.
    """

    def __init__(self, task: Task, patience: float = 0.0, shifts: bool = True) -> None:
        super().__init__(task)
        self._metric = CLASS_METRICS[task.metric]
        self._softness = _SOFTNESS / math.sqrt(math.log2(len(task.labels)))
        self._patience = patience
        self.uses_shifts = shifts

    def exact(self, outcomes: Outcomes) -> float:
        soft = self._soft(outcomes, _logits(outcomes))
        value = self._value(outcomes, soft * _readable(outcomes))
        return value - self._lopsidedness(outcomes, soft)

    def forecast(self, parent: Outcomes, child: Outcomes, places: Sequence[int]) -> Forecast:
        if not self.uses_shifts:
            return super().forecast(parent, child, places)
        imputed, trust = self._imputed(parent, child, places), _trust(len(child), len(parent))
        soft = self._soft(parent, imputed)
        surprise = self._soft(parent, imputed, _logits(child)) - soft[places]
        cost = self._lopsidedness(parent, soft)
        soft[places] += trust * len(parent) / len(child) * surprise
        by_row = surprise[np.arange(len(child)), child.truth]
        readable = _readable(parent) + (_readable(child) - _readable(parent)[places]).mean()
        return _hedged(self._value(parent, soft * readable.clip(0, 1)) - cost, by_row, trust)

    def together(self, parent: Outcomes, children: Sequence[Outcomes], at: Sequence[int]) -> float:
        if not self.uses_shifts:
            return super().together(parent, children, at)
        before = _logits(parent)[at]
        combined = before + sum(_logits(child) - before for child in children)
        worst = min(children, key=lambda child: _readable(child).mean())
        return self.forecast(parent, replace(worst, logprobs=combined), at).value

    def _imputed(self, parent: Outcomes, child: Outcomes, places: Sequence[int]) -> Floats:
        everywhere, after = _logits(parent), _logits(child)
        before = everywhere[places]
        stretch = (_size(after - after.mean(axis=0)) / _size(before - before.mean(axis=0))) ** (
            (len(child) - 1) / (len(child) + _PRIOR_ROWS_FOR_SCALE)
        )
        return np.asarray(stretch * (everywhere - before.mean(axis=0)) + after.mean(axis=0))

    def _soft(self, outcomes: Outcomes, logits: Floats, others: Floats | None = None) -> Floats:
        """Soft predictions for `logits`, or for `others` on the scale that `logits` set."""
        weights = _evening(self._right(outcomes))
        bias = weights @ logits / weights.sum()
        scored = logits if others is None else others
        plain, unbiased = (
            softmax((scored - shift) / (self._softness * _size(logits - shift)), axis=1)
            for shift in (0, bias)
        )
        return np.asarray((1 - self._patience) * plain + self._patience * unbiased)

    def _value(self, outcomes: Outcomes, soft: Floats) -> float:
        right = self._right(outcomes)
        predicted = np.maximum(soft.sum(axis=0), 1e-6)
        return float(self._metric((soft * right).sum(axis=0), right.sum(axis=0), predicted))

    def _lopsidedness(self, outcomes: Outcomes, soft: Floats) -> float:
        """A few hundred rows show how often each class should be given more surely than where."""
        right = self._right(outcomes)
        weights = _evening(right) if self._task.metric == "balanced-accuracy" else right.sum(axis=1)
        return float(_LOPSIDED_COST * np.abs(weights @ (soft - right)).sum() / 2 / weights.sum())

    def _right(self, outcomes: Outcomes) -> Floats:
        return np.eye(len(self._task.labels))[outcomes.truth]


def _logits(outcomes: Outcomes) -> Floats:
    assert outcomes.logprobs is not None
    floored = np.maximum(outcomes.logprobs, _LOWEST_LOGPROB)
    return np.asarray(floored - floored.mean(axis=1, keepdims=True))


def _readable(outcomes: Outcomes) -> Floats:
    """Each row's chance that the reply is a label: "some other token" is one more rival."""
    if outcomes.label_lead is None:
        return np.ones((len(outcomes), 1))
    return np.asarray(expit(outcomes.label_lead / _LEAD_SOFTNESS))[:, None]


def _evening(right: Floats) -> Floats:
    """Weights for the rows, under which all classes count alike."""
    return np.asarray(right @ (1 / np.maximum(right.sum(axis=0), 1)))


def _size(values: Floats) -> float:
    return math.sqrt(np.mean(values**2)) + 1e-6


def _trust(rows: int, total: int) -> float:
    return rows / (rows + _PRIOR_ROWS * (1 - rows / total))


def _hedged(value: float, surprises: Floats, trust: float) -> Forecast:
    spread = _size(surprises)
    return Forecast(
        value - _DISTURBANCE_COST * spread * (1 - trust), spread / math.sqrt(len(surprises))
    )
