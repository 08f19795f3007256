import random
from collections import Counter

import numpy as np
import pytest

from promptshear.errors import UsageError
from promptshear.models.base import Complete, MeanState, Reply
from promptshear.search.papers.quine import Quine, QuineSettings, SteadyQuine
from promptshear.search.requests import Announce, Score
from promptshear.tasks.generation.decoding import Decoding
from promptshear.tasks.generation.metrics.number import FinalNumber
from promptshear.tasks.generation.metrics.text_match import ExactMatch
from promptshear.tasks.generation.task import Generation
from tests.search import scripted

PROMPT = "good bad " * 8 + "\n{text}"
TABLE = [{"text": str(n % 20), "label": "1"} for n in range(40)]


def quality(chat):
    return 10 + chat[0].text.count("good") - chat[0].text.count("bad")


def state(chat):
    """Three layers, of which only the second follows the prompt's quality."""
    noise = random.Random(chat[0].text)
    return np.array(
        [[noise.gauss(), noise.gauss()], [quality(chat), 5 * (" " in chat[0].text)], [0, 0]]
    )


def model(query):
    chat, question = query
    if isinstance(question, Complete):
        return Reply(str(int(int(chat[0].spans[-1].text) < quality(chat))))
    if isinstance(question, MeanState):
        mean = np.mean([state(example) for example in question.examples], axis=0)
        return mean if question.layer is None else mean[question.layer]
    return np.array([quality(chat) - 30.0])


def run(kind=Quine, scoring=None, target=model, has_surrogates=True, **settings):
    task = Generation(("text",), "label", "exact", scoring or ExactMatch(), Decoding(max_tokens=4))
    problem = scripted.problem(
        PROMPT, task=task, table=TABLE, unit="word", has_surrogates=has_surrogates
    )
    small = {"population": 5, "children": 15, "max_candidates": 90, "min_length": 0, "max_drops": 2}
    method = kind(problem, QuineSettings(**small | settings), random.Random(0))
    method.check()
    return method, scripted.drive(method.search(), problem, None, target)[1]


def gain(prompt):
    return prompt.text.count("good") - prompt.text.count("bad")


@pytest.mark.parametrize("kind", [Quine, SteadyQuine])
def test_a_child_finishes_its_rows_only_if_it_beats_the_least_fit(kind):
    method, requests = run(kind, max_candidates=15)
    rows = Counter()
    for request in requests:
        if isinstance(request, Score):
            rows.update(dict.fromkeys(request.prompts, len(request.rows)))
    assert rows.pop(method.problem.start) == 40
    assert {(gain(prompt) > 0, count) for prompt, count in rows.items()} == {
        (True, 40),
        (False, 20),
    }


def test_the_top_20_are_re_ranked_or_10_for_reasoning():
    finalists = run()[0].finalists()
    assert len(finalists) == 20 and gain(finalists[0]) >= 4
    assert len(run(scoring=FinalNumber())[0].finalists()) == 10


@pytest.mark.parametrize(("fitness", "decoded"), [("likelihood", 0), ("steering", 1)])
def test_a_stand_in_finds_good_prompts_without_decoding_them(fitness, decoded):
    method, requests = run(fitness=fitness)
    assert gain(method.finalists()[0]) >= 3
    assert sum(isinstance(r, Score) and r.task is None for r in requests) == decoded
    assert not any(isinstance(request, Announce) for request in requests)


def test_without_pairs_steering_gives_way_to_the_metric():
    method, requests = run(fitness="steering", target=lambda query: Reply("0"))
    assert "too few rows" in method.notes[0]
    assert all(request.task is None for request in requests if isinstance(request, Score))


def test_a_stand_in_that_cannot_apply_is_refused():
    with pytest.raises(UsageError, match="local model"):
        run(fitness="steering", has_surrogates=False)
    with pytest.raises(UsageError, match="whole reply"):
        run(fitness="likelihood", scoring=FinalNumber())
