"""Fit a readout to one prompt's outcomes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from promptshear.models.base import Floats
from promptshear.tasks.base import Ints, Outcomes
from promptshear.tasks.classification.readout import Readout
from promptshear.tasks.classification.task import Classification

_PENALTIES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)  # For features whose variances add up to 1.
_FOLDS = 10
_TIE_BREAK = 1e-6  # Where a prompt tells the classes nothing, the bias cancels it exactly.
_PRIOR = 0.5  # Keeps the mixing weights finite when the rows are perfectly separated.


class Fit(NamedTuple):
    readout: Readout
    score: float  # Cross-validated.
    loss: float  # Likewise. It tells prompts apart better than the score does.


def fit_readout(task: Classification, outcomes: Outcomes, groups: Sequence[int] = ()) -> Fit:
    """Rows of one group, such as copies, never check each other."""
    assert outcomes.truth is not None and outcomes.logprobs is not None
    truth, signals = outcomes.truth, [outcomes.logprobs]
    folds = _folds(truth, np.array(groups) if len(set(groups)) > 1 else np.arange(len(truth)))
    ridge = (
        None if outcomes.states is None else _ridge(outcomes.states, _targets(task, truth), folds)
    )
    signals += [ridge.unseen] if ridge else []
    checked = np.zeros_like(outcomes.logprobs)
    for fold in folds:
        mix = _mix(task, [signal[~fold] for signal in signals], truth[~fold])
        checked[fold] = (
            np.tensordot(mix.weights, [signal[fold] for signal in signals], 1) + mix.bias
        )
    # The mix sees only predictions for unseen rows, so its probabilities hold for new ones.
    mix = _mix(task, signals, truth)
    bias = mix.bias - _TIE_BREAK * np.arange(len(task.classes))
    if ridge:
        bias += mix.weights[1] * ridge.offsets
    readout = Readout(
        bias=dict(zip(task.classes, bias.tolist(), strict=True)),
        label_weight=float(mix.weights[0]),
        states=Readout.packed(mix.weights[1] * ridge.weights.T) if ridge else "",
    )
    return Fit(readout, task.score(task.from_scores(checked, truth)), mix.loss)


def _targets(task: Classification, truth: Ints) -> Floats:
    return np.eye(len(task.classes))[truth]


def _folds(truth: Ints, groups: Ints) -> list[np.ndarray]:
    """Each class's groups are dealt evenly among them."""
    _, firsts, owners = np.unique(groups, return_index=True, return_inverse=True)
    places = np.argsort(np.argsort(truth[firsts], kind="stable"))[owners] % _FOLDS
    return [places == fold for fold in range(min(_FOLDS, len(firsts)))]


class _Ridge(NamedTuple):
    weights: Floats  # Features by classes.
    offsets: Floats
    unseen: Floats  # Each row's prediction by the other folds.


def _ridge(states: Floats, targets: Floats, folds: list[np.ndarray]) -> _Ridge:
    """Solved among the rows, which are fewer, with the penalty that cross-validates best."""
    mean, spread = states.mean(axis=0, dtype=np.float64), states.std(axis=0, dtype=np.float64)
    # A feature that hardly varies holds only rounding, which must not be magnified.
    spread = np.maximum(spread, 1e-3) * np.sqrt(states.shape[1])
    features = (states - mean) / spread
    kernel = features @ features.T
    unseen = np.zeros((len(_PENALTIES), *targets.shape))
    for fold in folds:
        rest, usual = kernel[:, ~fold], targets[~fold].mean(axis=0)
        rest = rest - rest[~fold].mean(axis=0)  # Centred on the rows that are fitted.
        rest -= rest.mean(axis=1, keepdims=True)
        values, vectors = np.linalg.eigh(rest[~fold])
        across, wanted = rest[fold] @ vectors, vectors.T @ (targets[~fold] - usual)
        unseen[:, fold] = [across / (values + penalty) @ wanted + usual for penalty in _PENALTIES]
    best = int(np.square(unseen - targets).sum(axis=(1, 2)).argmin())
    penalised, usual = kernel + _PENALTIES[best] * np.eye(len(kernel)), targets.mean(axis=0)
    weights = features.T @ np.linalg.solve(penalised, targets - usual) / spread[:, None]
    return _Ridge(weights, usual - mean @ weights, unseen[best])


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
