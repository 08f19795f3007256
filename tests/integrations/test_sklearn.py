import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score

from promptshear.errors import UsageError
from promptshear.integrations.sklearn import PromptClassifier
from tests.jobs import PROMPT, reviews

ROWS = pd.DataFrame(reviews(25))


def test_cross_validation_finds_the_fix_in_every_fold(critic_server):
    options = {"base_url": critic_server.url}
    classifier = PromptClassifier("fake", prompt=PROMPT, budget="25k-tokens", options=options)
    assert cross_val_score(classifier, ROWS.text, ROWS.label, cv=2).tolist() == [1, 1]
    classifier.set_params(use="start")
    assert cross_val_score(classifier, ROWS[["text"]], ROWS.label, cv=2).max() < 0.6


def test_probabilities_follow_the_classes_and_survive_pickling(tiny_causal):
    y = np.where(ROWS.label == "positive", 10, 9)  # As text, these sort the other way.
    classifier = PromptClassifier(tiny_causal, budget="4k-tokens").fit(list(ROWS.text), y)
    probabilities = classifier.predict_proba(ROWS.text)
    assert classifier.classes_.tolist() == [9, 10]
    assert classifier.classes_[probabilities.argmax(1)].tolist() == list(
        classifier.predict(ROWS.text)
    )
    np.testing.assert_allclose(probabilities.sum(1), 1)
    copy = pickle.loads(pickle.dumps(classifier))
    np.testing.assert_allclose(copy.predict_proba(ROWS.text), probabilities, atol=1e-6)


def test_the_label_is_never_a_feature():
    with pytest.raises(UsageError, match="as y is named"):
        PromptClassifier("none").fit(ROWS, ROWS.label)


@pytest.mark.parametrize("flavour", ["plain", "vllm", "text"])
def test_predict_proba_exists_only_where_it_works_and_features_are_counted(critic_server, flavour):
    critic_server.flavour, rows = flavour, ROWS[:12]
    options = {"base_url": critic_server.url}
    classifier = PromptClassifier("fake", prompt=PROMPT, budget="1-candidates", options=options)
    assert hasattr(classifier, "predict_proba") and not hasattr(classifier, "n_features_in_")
    classifier.fit(rows[["text"]].assign(shop="a"), rows.label)
    assert (classifier.n_features_in_, [*classifier.feature_names_in_]) == (2, ["text", "shop"])
    if flavour == "text":
        assert not hasattr(classifier, "predict_proba")
        classifier.fit(list(rows.text), rows.label)
        assert classifier.n_features_in_ == 1 and not hasattr(classifier, "feature_names_in_")
    else:
        assert classifier.predict_proba(rows.text).shape == (12, 2)
