"""Ranking children by likelihood, on a scripted model that says "yes" more for each "mood"."""

import random

import numpy as np
import pytest

from promptshear.models.base import Reply, ScoreText
from promptshear.prompts.template import Prompt
from promptshear.prompts.units import words
from promptshear.search.auto.edits import becoming
from promptshear.search.auto.method import Auto, AutoSettings
from promptshear.search.auto.race import Race
from promptshear.search.requests import Consult, Score
from promptshear.tasks.generation.decoding import Decoding
from promptshear.tasks.generation.metrics.text_match import TokenF1
from promptshear.tasks.generation.task import Generation
from promptshear.tasks.search_plan import Round
from tests.search.scripted import TABLE, drive, problem

TASK = Generation(("text",), "label", "f1", TokenF1(), Decoding(max_tokens=2))


def target(query):
    text = query.chat[-1].text
    if isinstance(query.question, ScoreText):
        assert query.question.text == "yes"
        return np.array([text.count("mood") - 30.0])
    return Reply("yes" if int(text.split("review ")[1].split()[0]) < text.count("mood") else "no")


def prompt(number, moods):
    return Prompt.parse(f"w{number} " + "mood " * moods + "{text}", ["text"])


def raced(tokens=6000, is_local=True, earlier_moods=5, room=None):
    table = [row | {"label": "yes"} for row in TABLE]
    job = problem(
        "{text}", has_surrogates=is_local, task=TASK, table=table, has_rewriter=False, room=room
    )
    board = Auto(job, AutoSettings(demonstrations=False), random.Random(0)).leaderboard
    drive(board.begin([job.start, prompt(99, earlier_moods)]), job, None, target)
    children = [prompt(number, 20 * (number == 11)) for number in range(12)]
    race = Race(job, board, board.fitness(0), words(job.start), random.Random(0))
    steps = race.run([*map(becoming, children)], Round((), 16, screen=True), tokens, 99)
    requests = drive(steps, job, None, target)[1]
    return board.leader(0) == children[11], [type(request) for request in requests]


def test_a_child_that_no_race_could_afford_is_found_by_likelihood():
    assert raced() == (True, [Consult, Score, Score])


@pytest.mark.parametrize(
    "case", [{"is_local": False}, {"earlier_moods": 0}, {"tokens": 1e9}, {"room": 24}]
)
def test_nothing_is_screened_without_likelihoods_a_better_reply_a_need_or_room(case):
    is_found, requests = raced(**case)
    assert Consult not in requests and is_found == ("tokens" in case)
