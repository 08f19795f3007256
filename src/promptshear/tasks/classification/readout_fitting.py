"""Fit a readout to one prompt's outcomes."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from promptshear.models.base import Floats
from promptshear.tasks.base import Ints, Outcomes
from promptshear.tasks.classification.readout import Readout
from promptshear.tasks.classification.task import Classification

WORDS_PER_CLASS = 16
_RIDGE = 1.5
_SPARSE_RIDGE = 0.02
_FOLDS = 5
_TIE_BREAK = 1e-6  # Where a prompt tells the classes nothing, the bias cancels it exactly.
_PRIOR = 0.5  # Keeps the mixing weights finite when the rows are perfectly separated.


class Fit(NamedTuple):
    readout: Readout
    score: float  # Cross-validated.


def promise(task: Classification, outcomes: Outcomes) -> float:
    """How well a readout would do, quickly: the leave-one-out likelihood of a dense one."""
    assert outcomes.truth is not None and outcomes.logprobs is not None
    signals = [outcomes.logprobs]
    if outcomes.word_scores is not None:
        signals.append(_Dense(outcomes.word_scores, _targets(task, outcomes.truth)).left_out())
    return -_mix(task, signals, outcomes.truth).loss


def fit_readout(task: Classification, outcomes: Outcomes) -> Fit:
    assert outcomes.truth is not None and outcomes.logprobs is not None
    truth, scores = outcomes.truth, outcomes.word_scores
    folds = _folds(truth)
    signals = [outcomes.logprobs]
    if scores is not None:
        targets = _targets(task, truth)
        unseen = np.zeros_like(targets)
        for fold in folds:
            weights, offsets = _word_weights(scores[~fold], targets[~fold])
            unseen[fold] = scores[fold] @ weights + offsets
        signals.append(unseen)
    checked = np.zeros_like(outcomes.logprobs)
    for fold in folds:
        mix = _mix(task, [signal[~fold] for signal in signals], truth[~fold])
        checked[fold] = (
            np.tensordot(mix.weights, [signal[fold] for signal in signals], 1) + mix.bias
        )
    mix = _mix(task, signals, truth)
    words, bias = {}, mix.bias - _TIE_BREAK * np.arange(len(task.classes))
    if scores is not None and mix.weights[1] > 0:
        weights, offsets = _word_weights(scores, targets)
        bias = bias + mix.weights[1] * offsets
        for name, own in zip(task.classes, mix.weights[1] * weights.T, strict=True):
            words[name] = {task.words[i]: float(own[i]) for i in np.argsort(-own) if own[i]}
    readout = Readout(
        bias=dict(zip(task.classes, bias.tolist(), strict=True)),
        label_weight=float(mix.weights[0]),
        words=words,
    )
    return Fit(readout, task.score(task.from_scores(checked, truth)))


def _targets(task: Classification, truth: Ints) -> Floats:
    return np.eye(len(task.classes))[truth]


def _folds(truth: Ints) -> list[np.ndarray]:
    """Each class is dealt evenly among them."""
    places = np.argsort(np.argsort(truth, kind="stable")) % _FOLDS
    return [places == fold for fold in range(min(_FOLDS, len(truth)))]


class _Dense:
    """Ridge regression on every word, solved among the rows, which are fewer."""

    def __init__(self, scores: Floats, targets: Floats) -> None:
        centred = scores - scores.mean(axis=1, keepdims=True, dtype=np.float64)
        self.spread = centred.std(axis=0) + 1e-6
        self.features = (centred - centred.mean(axis=0)) / self.spread
        self._targets = targets
        self._kernel = self.features @ self.features.T / scores.shape[1]
        self._inverse = np.linalg.inv(self._kernel + _RIDGE * np.eye(len(scores)))

    def fitted(self) -> Floats:
        return np.asarray(self._kernel @ self._inverse @ (self._targets - self._targets.mean(0)))

    def left_out(self) -> Floats:
        leverage = np.diag(self._kernel @ self._inverse) + 1 / len(self._kernel)
        errors = self._targets - self._targets.mean(0) - self.fitted()
        return np.asarray(self._targets - errors / np.maximum(1 - leverage, 1e-6)[:, None])


def _word_weights(scores: Floats, targets: Floats) -> tuple[Floats, Floats]:
    """Words by classes, and each class's offset: the few words that best mimic the dense fit."""
    dense = _Dense(scores, targets)
    features, weights = dense.features, np.zeros((scores.shape[1], targets.shape[1]))
    for own, wanted in zip(weights.T, dense.fitted().T, strict=True):
        chosen: list[int] = []
        missing, pull = wanted, 0.0
        for _ in range(min(WORDS_PER_CLASS, scores.shape[1])):
            agreement = np.abs(missing @ features - pull / dense.spread)
            agreement[chosen] = -1
            chosen.append(int(agreement.argmax()))
            picked = features[:, chosen]
            gram = picked.T @ picked + _SPARSE_RIDGE * len(scores) * np.eye(len(chosen))
            # The weights add up to zero, and so ignore a constant in all the scores. `pull` is
            # that constraint's multiplier, which draws the next word toward the lacking sign.
            raw = 1 / dense.spread[chosen]
            free, direction = np.linalg.solve(gram, np.array([picked.T @ wanted, raw]).T).T
            pull = (raw @ free) / (raw @ direction)
            solution = free - pull * direction
            missing = wanted - picked @ solution
        own[chosen] = solution * raw
    return weights, targets.mean(axis=0) - scores.mean(axis=0, dtype=np.float64) @ weights


class _Mix(NamedTuple):
    weights: Floats
    bias: Floats
    loss: float


def _mix(task: Classification, signals: list[Floats], truth: Ints) -> _Mix:
    """Logistic regression with one weight for each signal, and one bias for each class."""
    targets, count = _targets(task, truth), len(signals)
    stacked = np.array(signals)
    stacked -= stacked.mean(axis=2, keepdims=True)
    means = stacked.mean(axis=1)
    stacked -= means[:, None]
    spreads = stacked.std(axis=(1, 2)) + 1e-9
    stacked /= spreads[:, None, None]
    # Metrics other than accuracy reward the rare classes more, so those rows weigh more.
    power = {"accuracy": 0.0, "balanced-accuracy": 1.0}.get(task.metric, 0.5)
    rows = targets.sum(axis=0)[truth] ** -power
    rows = (rows / rows.mean())[:, None]

    def loss(values: Floats) -> tuple[float, Floats]:
        logprobs = log_softmax(np.tensordot(values[:count], stacked, 1) + values[count:], axis=1)
        errors = rows * (np.exp(logprobs) - targets)
        slope = np.concatenate([np.tensordot(stacked, errors, 2), errors.sum(axis=0)])
        total = -(rows * targets * logprobs).sum() + _PRIOR / 2 * values @ values
        return total, slope + _PRIOR * values

    # The labels always keep a little weight, so that no row is left with all classes tied.
    bounds = [(1e-3, None), *[(0, None)] * (count - 1), *[(None, None)] * targets.shape[1]]
    start = np.concatenate([np.full(count, 0.5), np.zeros(targets.shape[1])])
    found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds)
    weights = found.x[:count] / spreads
    return _Mix(weights, found.x[count:] - weights @ means, float(found.fun) / len(truth))
