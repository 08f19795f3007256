from dataclasses import replace

import numpy as np
import pytest

from promptshear.tasks.classification.readout_fitting import WORDS_PER_CLASS, fit_readout
from promptshear.tasks.classification.task import Classification

CLASSES = ("a", "b", "c")
TASK = Classification("label", CLASSES, CLASSES, words=tuple(f"w{n}" for n in range(90)))


def sample(seed, rows, in_labels, in_words, shares=None):
    """Raw scores, biased toward "a". Thirty words speak for each class."""
    rng = np.random.default_rng(seed)
    truth = rng.choice(3, rows, p=shares)
    right = np.eye(3)[truth]
    labels = in_labels * right + rng.normal(size=(rows, 3)) + [6, 0, 0]
    return labels, in_words * right.repeat(30, axis=1) + rng.normal(size=(rows, 90)), truth


def fitted(*strengths, task=TASK, shares=None):
    """The fit, and its score on new rows."""
    labels, words, truth = sample(0, 150, *strengths, shares)
    fit = fit_readout(task, replace(task.from_scores(labels, truth), word_scores=words))
    labels, words, truth = sample(1, 3000, *strengths, shares)
    chosen = words[:, [task.words.index(word) for word in fit.readout.vocabulary]]
    scores = fit.readout.class_scores(np.hstack([labels, chosen]))
    return fit, task.score(task.from_scores(scores, truth))


@pytest.mark.parametrize(("in_labels", "in_words"), [(3, 0), (0, 1)])
def test_it_finds_the_class_in_biased_labels_or_in_other_words(in_labels, in_words):
    fit, score = fitted(in_labels, in_words)
    assert score > 0.9
    for weights in fit.readout.words.values():
        assert len(weights) <= WORDS_PER_CLASS
        assert sum(weights.values()) == pytest.approx(0, abs=1e-6)


def test_its_own_score_is_not_fooled_by_noise():
    fit, score = fitted(0, 0)
    assert fit.score == pytest.approx(score, abs=0.1)


def test_a_balanced_metric_does_not_give_up_rare_classes():
    task = replace(TASK, metric="balanced-accuracy")
    assert fitted(1.5, 0, task=task, shares=[0.8, 0.1, 0.1])[1] > 0.7


def test_a_model_that_always_says_the_same_still_gets_an_answer():
    scores, truth = np.tile([2.0, 0, 0], (30, 1)), np.arange(30) % 3
    readout = fit_readout(TASK, TASK.from_scores(scores, truth)).readout
    assert None not in TASK.from_scores(readout.class_scores(scores), truth).outputs
