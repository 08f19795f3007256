"""The default search, against servers whose good and bad words are known."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import promptshear
from promptshear.prompts import units as cutting
from promptshear.prompts.template import Prompt
from promptshear.search.auto.edits import Anatomy, applied
from promptshear.search.auto.fitness import SmoothFitness
from promptshear.search.auto.operators import pruning
from promptshear.search.auto.operators import templates as wording
from promptshear.search.auto.operators.demonstrations import demonstration_edits
from tests.fake_server import MODEL, fake_server
from tests.jobs import critic, on, reviews
from tests.search.scripted import problem

TASK = problem().task
TRUTH = np.arange(200) % 2
SCORES = np.eye(2)[TRUTH] + np.random.default_rng(0).normal(0, 0.6, (200, 2))


def shifted(by, scale=1.0):
    return TASK.from_scores(scale * SCORES + np.array([by, 0]), TRUTH)


def test_three_rows_forecast_what_a_shift_is_worth_on_all():
    fitness, places = SmoothFitness(TASK), [4, 5, 6]
    for by in (-1, 0, 3):
        forecast = fitness.forecast(shifted(2), shifted(by)[places], places)
        assert forecast.value == pytest.approx(fitness.exact(shifted(by)), abs=1e-3)


def test_fitness_ignores_confidence_and_patience_forgives_a_bias():
    strict, patient = SmoothFitness(TASK), SmoothFitness(TASK, patience=1)
    assert strict.exact(shifted(0, scale=3)) == pytest.approx(strict.exact(shifted(0)), abs=1e-4)
    assert strict.exact(shifted(3)) < strict.exact(shifted(6, scale=6)) < strict.exact(shifted(0))
    assert patient.exact(shifted(3)) == pytest.approx(patient.exact(shifted(0)), abs=1e-4)


FRAGMENTS = [
    "Be kind. ",
    "word",
    " ",
    "\n",
    "\n\n",
    "Mood: positive",
    '{"a": 1}',
    "<keep>K e.</keep>",
]
TEXT = st.lists(st.sampled_from(FRAGMENTS), max_size=8).map("".join)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(TEXT, TEXT, TEXT, st.booleans(), st.booleans())
def test_every_edit_keeps_frozen_text_and_placeholders(before, between, after, twice, masked):
    source = before + "{text}" + between + "{text}" * twice + after
    job, rng = problem(source, is_masked=masked), random.Random(0)
    start, anatomy = job.start, Anatomy.of(job.start)
    for units in (cutting.words(start), cutting.sentences(start, TASK.labels)):
        edits = [
            *pruning.random_drops(units, rng, 8),
            *wording.frames(job, anatomy),
            *wording.endings(job, anatomy),
            *wording.ending_changes(job, anatomy, ["new"], rng, 8),
            *wording.mentions(job, TASK.labels, ["new"], rng, 8),
            *demonstration_edits(job, start, [0, 1], rng, 2),
        ]
        for child in (applied(units, [edit]) for edit in edits):
            assert frozen(child) == frozen(start)
            assert [slot for slot in child.slots if slot != "mask"] == list(start.slots)


def frozen(prompt: Prompt):
    return "".join("".join(part.text.split()) for part in prompt.parts if part.kind == "frozen")


def test_it_adds_the_ending_that_the_model_needs_and_stops_once_converged(tmp_path):
    def needs_a_cue(messages):
        return critic(messages if "one keyword" in messages[-1]["content"] else [])

    with fake_server(needs_a_cue) as server:
        options = on(
            server, method="auto", unit="word", prompt="Rate it. {text}", budget="2m-tokens"
        )
        result = promptshear.optimize(reviews(8), out=tmp_path / "run", **options)
    assert result.start.test.score < result.best.test.score == 1
    assert result.best.length <= 3 and result.spent.tokens < 200_000


def test_a_rewriter_sees_mistakes_and_free_edits_leave_its_rule_whole(tmp_path):
    def needs_the_mood(messages):
        return critic(messages if "mood" in messages[-1]["content"] else [])

    with (
        fake_server(needs_the_mood) as server,
        fake_server(lambda _: "{Kindly tell me the mood of this writer.}") as rewriter,
    ):
        options = on(
            server, method="auto", unit="word", prompt="Rate it.\n\n{text}", budget="60k-tokens"
        )
        options |= {"rewriter": MODEL, "rewriter_url": rewriter.url, "set": {"wording": False}}
        result = promptshear.optimize(reviews(8), out=tmp_path / "run", **options)
    asked = [request.body["messages"][0]["content"] for request in rewriter.requests]
    assert any("was fun\nRight answer: positive" in text for text in asked)
    assert result.best.prompt == "Kindly tell me the mood of this writer.\n\n{text}"
    assert result.best.test.score == 1
    assert any("Kindly" in ancestor.edit for ancestor in result.lineage)


def test_a_prompt_that_shrinks_is_judged_on_more_rows_than_the_start(critic_server, tmp_path):
    padded = "Always grumble. " + "This sentence says nothing at all. " * 60 + "\n\nReview: {text}"
    options = on(critic_server, method="auto", unit="word", prompt=padded, budget="60k-tokens")
    test = reviews(2, first=500)
    result = promptshear.optimize(reviews(50), test=test, out=tmp_path / "run", **options)
    sent = {request.body["messages"][-1]["content"] for request in critic_server.requests}

    def rows_seen(entry):
        return sum(entry.prompt.replace("{text}", row["text"]) in sent for row in reviews(50))

    assert result.best.test.score == 1
    assert rows_seen(result.start) < 35 and rows_seen(result.best) > 75
