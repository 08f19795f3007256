import random
import re

import pytest

from promptshear.errors import UsageError
from promptshear.search.papers.spell import Spell, SpellSettings
from promptshear.search.requests import BudgetSpent, Rewrite, Score
from promptshear.search.rewriting.rewriter import Draft
from promptshear.tasks.classification.task import Classification
from tests.search import scripted


def parents_in(message):
    return re.findall(r"\(score (\S+)\): \{(.*)\}", message)


def extends_a_parent(message, seed):
    return f"{{{parents_in(message)[0][1]} {random.Random(seed).choice(['mood', 'tone', 'so'])}"


def spell(problem=None, seed=0, **settings):
    return Spell(problem or scripted.problem(), SpellSettings(**settings), random.Random(seed))


def run(rewriter=extends_a_parent, **settings):
    method = spell(**settings)
    return method, scripted.drive(method.search(), method.problem, rewriter)[1]


@pytest.mark.parametrize("fitness", ["accuracy", "cross-entropy"])
def test_improvements_add_up_over_rounds(fitness):
    method, _ = run(rounds=8, temperature=0.05, fitness=fitness)
    best = method.finalists()[0]
    assert best.text.count("mood") >= 4
    assert re.fullmatch(r"\{text\}\n.*\nclass:", best.text)
    assert best.lineage()[0] == method.problem.start
    assert (method.archive.fitness[best] < 0) == (fitness == "cross-entropy")


def test_a_round_is_one_batch_of_one_and_two_parent_children():
    _, requests = run(rounds=4)
    rounds = [request for request in requests if isinstance(request, Rewrite)]
    assert len(rounds) == 4
    assert [len(parents_in(message)) for message in rounds[-1].messages] == [1] * 5 + [2] * 5
    assert parents_in(rounds[0].messages[0]) == [("0.12", "Classify the following sentence.")]


def test_no_prompt_is_scored_twice_and_a_seed_repeats_the_search():
    _, requests = run(rounds=5)
    scored = [p for request in requests if isinstance(request, Score) for p in request.prompts]
    assert len(scored) == len(set(scored)) < 50
    assert run(rounds=5)[1] == requests != run(rounds=5, seed=1)[1]


def test_the_best_survives_even_in_a_population_of_one():
    replies = iter(["{Judge the mood.", "{Judge it.", "{Guess."])
    _, requests = run(lambda *_: next(replies), rounds=3, population=1, one_parent=1, two_parents=0)
    last = [request for request in requests if isinstance(request, Rewrite)][-1]
    assert parents_in(last.messages[0]) == [("0.25", "Judge the mood.")]


@pytest.mark.parametrize(("temperature", "share"), [(1, 0.525), (0.1, 0.731)])
def test_the_roulette_follows_the_exponential_of_fitness(temperature, share):
    method = spell(temperature=temperature)
    pool = [Draft(method.problem.start, (), score) for score in (0.5, 0.6)]
    drawn = method.roulette(pool, 5000)
    assert sum(one.score == 0.6 for one in drawn) / 5000 == pytest.approx(share, abs=0.02)


def test_a_rewriter_that_never_follows_the_format_stops_the_run():
    with pytest.raises(UsageError, match=r"30 skipped \(30 a bare label\).*--rewriter"):
        run(lambda *_: "{positive")


def test_a_rewriter_with_one_idea_ends_the_search_early():
    method, requests = run(lambda *_: "{Judge the mood.")
    assert len(requests) < 20
    assert "nothing new" in method.notes[0]


def test_the_counts_are_noted_when_the_budget_ends_the_search():
    method = spell()
    steps = method.search()
    next(steps)
    with pytest.raises(BudgetSpent):
        steps.throw(BudgetSpent())
    assert method.notes == [method.rewriter.log.summary()]


def test_what_it_needs_is_checked_before_anything_is_spent():
    with pytest.raises(UsageError, match="--rewriter"):
        spell(scripted.problem(has_rewriter=False)).check()
    reads_text = Classification("label", scripted.CLASSES, scripted.CLASSES, reply_tokens=8)
    with pytest.raises(UsageError, match="probabilities"):
        spell(scripted.problem(task=reads_text), fitness="cross-entropy").check()
    with pytest.raises(ValueError, match="parents"):
        SpellSettings(request="Write an instruction.")
