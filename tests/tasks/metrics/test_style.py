import math

import numpy as np
import pytest

import promptshear
from promptshear.errors import UsageError
from promptshear.tasks.generation.metrics.base import Case
from promptshear.tasks.generation.metrics.style import StyleTransfer
from tests.fake_server import MODEL, fake_server

SOURCE = "the soup was awful."
SMALL_SCORERS = {
    "target": "positive",
    "style_model": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "content_model": "FacebookAI/roberta-base",
    "fluency_model": "distilbert/distilgpt2",
    "perplexity_ratio": 3,
}


def evaluate(output, **options):
    with fake_server(lambda messages: output) as server:
        return promptshear.evaluate(
            [{"text": SOURCE}],
            model=MODEL,
            base_url=server.url,
            prompt='Make "{text}" positive: "',
            task="generate",
            metric="style",
            metric_options=SMALL_SCORERS | options,
        ).score


def test_real_scorers_reward_only_a_fluent_rewrite_in_the_new_style():
    pytest.importorskip("torch")
    # What the bert-score package gives this pair with roberta-base and a leading space.
    assert evaluate('the soup was wonderful." Next') == pytest.approx(0.9018, abs=0.002)
    assert evaluate(SOURCE) == 0
    assert evaluate("wonderful was soup the great of.", perplexity_ratio=1) == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "happy"}, "no class 'happy'.*'POSITIVE'"),
        ({"style_model": "distilbert/distilgpt2"}, "not a text classifier"),
        ({"target": None, "target_column": "goal"}, "Row 1.*column 'goal'"),
    ],
)
def test_unsuitable_scorers_are_refused(options, message):
    pytest.importorskip("torch")
    with pytest.raises(UsageError, match=message):
        evaluate("the soup was wonderful.", **options)


def test_the_score_is_a_product_and_a_zero_spares_the_later_scorers():
    answers = {
        "style": {"good": 2, "clumsy": 2, "unchanged": -1},
        "fluency": {"good": 1, "clumsy": -3},
        "content": {"good": 0.9},
    }

    def ask(role, queries):
        return [np.array([answers[role][query.chat[0].text]]) for query in queries]

    metric = StyleTransfer(target="positive", content_baseline=0.5)
    cases = [Case(output, {}, SOURCE) for output in ("unchanged", "good", "", "clumsy")]
    assert metric.scores(cases, ask) == pytest.approx([0, 0.8, 0, 0])


def test_a_language_model_finds_fluent_what_is_not_far_less_likely_than_the_input():
    losses = {SOURCE: 4, "near": 3.99 + math.log(3), "far": 4.01 + math.log(3)}

    def ask(role, queries):
        return [np.array([losses[q.chat[0].text] if role == "fluency" else 1]) for q in queries]

    cases = [Case(output, {}, SOURCE) for output in ("near", "far")]
    assert StyleTransfer(**SMALL_SCORERS).scores(cases, ask) == [1, 0]


def test_words_tacked_on_to_an_unchanged_input_earn_no_style():
    def ask(role, queries):
        return [
            np.array([1 if role != "style" or "positive" in q.chat[0].text else -1])
            for q in queries
        ]

    outputs = [f"{SOURCE} Here is a positive one:", f"{SOURCE[:-1].upper()}, positive", "positive!"]
    cases = [Case(output, {}, SOURCE) for output in outputs]
    assert StyleTransfer(target="positive").scores(cases, ask) == [0, 0, 1]
