"""Successive halving, and the estimates of cost that size it."""

import random

import pytest

from promptshear.models.base import Query, ScoreLabels
from promptshear.models.local.loading import Checkpoint
from promptshear.models.local.model import LocalModel
from promptshear.prompts import fewshot
from promptshear.prompts.template import Part, Prompt
from promptshear.prompts.units import words
from promptshear.search.auto.edits import becoming
from promptshear.search.auto.method import Auto, AutoSettings
from promptshear.search.auto.race import Race
from promptshear.search.costs import Tally, rows_within
from promptshear.search.problem import Costs
from promptshear.tasks.search_plan import Round
from tests.search.scripted import CLASSES, TABLE, drive, problem


def raced(tokens, moods):
    """Each child has some "mood"s, and the scripted model is right on four more rows for each."""
    job = problem("{text}", may_demonstrate=False)
    board = Auto(job, AutoSettings(), random.Random(0)).leaderboard
    drive(board.begin([job.start]), job, None)
    children = [
        Prompt.parse(f"w{n} " + "mood " * count + "{text}", ["text"])
        for n, count in enumerate(moods)
    ]
    race = Race(job, board, board.fitness(0, shifts=False), words(job.start), random.Random(0))
    _, requests = drive(
        race.run([becoming(child) for child in children], Round((), 10), tokens, 99), job, None
    )
    return job, board, children, requests


def test_the_best_child_finishes_and_most_are_dropped_early():
    _, board, children, requests = raced(1e9, [0, 0, 9, 0, 0, 0, 0, 0, 0, 0])
    assert [(len(r.prompts) <= 4, len(r.rows)) for r in requests] == [(False, 10), (True, 40)]
    assert board.leader(0) == children[2]


def test_a_race_keeps_to_its_tokens_but_for_the_top_child():
    job, _, children, requests = raced(1500, [9] * 30)
    spent = sum(Tally(job, r.prompts).tokens(len(r.rows)) for r in requests)
    assert 1 < len(requests[0].prompts) < 30
    assert spent <= 1500 + Tally(job, children[:1]).tokens(10 + 40)


@pytest.mark.parametrize("turns", [0, 6])
def test_estimates_are_within_a_fifth_of_what_a_real_tokenizer_counts(tiny_chat, turns):
    model = LocalModel(Checkpoint.find(tiny_chat))
    query = Prompt.parse("{text}\n\nGood or bad?", ["text"]).parts
    shown = [p for n in range(turns) for p in fewshot.exchange(query, TABLE[n], "good", n)]
    prompts = [Prompt.of([*shown, *query, Part(ending)]) for ending in ("", " Be brief.", " Say.")]
    own = sum(model.length(row["text"]) for row in TABLE) / len(TABLE)
    # Rows that begin alike would share tokens, which no estimate counts on.
    rows = [{"text": f"{chr(65 + n)}{row['text'][1:]}"} for n, row in enumerate(TABLE[:26])]
    job = problem(Prompt(query).text, model=model, costs=Costs(own + 13, own))
    chats = [job.task.layout.chat(prompt, row) for prompt in prompts for row in rows]
    real = model.prepare([Query(chat, ScoreLabels(CLASSES)) for chat in chats]).expected.tokens
    assert Tally(job, prompts).tokens(len(rows)) == pytest.approx(real, rel=0.2)
    assert rows_within(job, prompts, real) == pytest.approx(len(rows), rel=0.25)
