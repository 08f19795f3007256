from dataclasses import replace

import numpy as np
import pytest

from promptshear.results.statistics import cutoffs
from promptshear.tasks.classification.readout_fitting import fit_readout
from promptshear.tasks.classification.task import Classification

CLASSES = ("a", "b", "c")
TASK = Classification("label", CLASSES, CLASSES)


def sample(seed, rows, in_labels, in_states, shares=None):
    """Raw scores, biased toward "a". Thirty features, far from zero, speak for each class."""
    rng = np.random.default_rng(seed)
    truth = rng.choice(3, rows, p=shares)
    right = np.eye(3)[truth]
    labels = in_labels * right + rng.normal(size=(rows, 3)) + [6, 0, 0]
    return labels, in_states * right.repeat(30, axis=1) + rng.normal(5, size=(rows, 90)), truth


def fitted(*strengths, task=TASK, shares=None, copies=1):
    """The fit, and its outcomes on new rows."""
    labels, states, truth = (own.repeat(copies, 0) for own in sample(0, 150, *strengths, shares))
    outcomes = replace(task.from_scores(labels, truth), states=states)
    fit = fit_readout(task, outcomes, np.arange(150).repeat(copies).tolist())
    labels, states, truth = sample(1, 3000, *strengths, shares)
    return fit, task.from_scores(fit.readout.class_scores(np.hstack([labels, states])), truth)


@pytest.mark.parametrize(("in_labels", "in_states"), [(3, 0), (0, 1)])
def test_it_finds_the_class_in_biased_labels_or_in_hidden_states(in_labels, in_states):
    assert TASK.score(fitted(in_labels, in_states)[1]) > 0.9


@pytest.mark.parametrize("copies", [1, 4])
def test_its_own_score_is_not_fooled_by_noise_or_copies(copies):
    fit, outcomes = fitted(0, 0, copies=copies)
    assert fit.score == pytest.approx(TASK.score(outcomes), abs=0.1)


def test_its_probabilities_hold_on_new_rows_and_pick_out_the_sure_ones():
    outcomes = fitted(0.5, 0.35)[1]
    assert np.exp(outcomes.logprobs.max(1)).mean() == pytest.approx(TASK.score(outcomes), abs=0.06)
    every, *_, sure = found = cutoffs(outcomes)[:5]
    assert (every.answered, every.accuracy) == (1, TASK.score(outcomes))
    assert sure.answered < 0.6 and sure.accuracy > every.accuracy + 0.1
    assert all(own.accuracy > own.probability - 0.03 for own in found)


def test_a_balanced_metric_does_not_give_up_rare_classes():
    task = replace(TASK, metric="balanced-accuracy")
    assert task.score(fitted(1.5, 0, task=task, shares=[0.8, 0.1, 0.1])[1]) > 0.7


@pytest.mark.parametrize("width", [0, 4])
def test_a_model_that_always_says_the_same_still_gets_an_answer(width):
    scores, truth, states = np.tile([2.0, 0, 0], (30, 1)), np.arange(30) % 3, np.ones((30, width))
    outcomes = replace(TASK.from_scores(scores, truth), states=states if width else None)
    scores = fit_readout(TASK, outcomes).readout.class_scores(np.hstack([scores, states]))
    assert None not in TASK.from_scores(scores, truth).outputs
