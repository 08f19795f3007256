import math
from contextlib import suppress

import pytest

from promptshear.models.base import ReadFeatures
from promptshear.prompts import examples
from promptshear.prompts.template import Part, Prompt
from promptshear.search.readout_search import tune
from promptshear.search.requests import Allowance, CheckBudget
from tests.search.scripted import TABLE, Words, problem

NEGATIVE = [row for row, own in enumerate(TABLE) if own["label"] == "negative"]


def first_scoring(own, prompt):
    steps = tune(own, [prompt], own.rows, None)
    with suppress(StopIteration):
        request = next(steps)
        while isinstance(request, CheckBudget):
            request = steps.send(Allowance(1e9, math.inf))
        return request


def quoting(own, rows):
    parts = [Part(f"{TABLE[row]['text']}\nclass: negative", row=row) for row in rows]
    return Prompt.of(examples.added(own.start, parts))


@pytest.mark.parametrize(("quoted", "is_tried"), [(10, True), (11, False), (20, False)])
def test_a_prompt_that_quotes_most_of_a_class_gets_no_readout(quoted, is_tried):
    local = problem(model=Words(questions=frozenset([ReadFeatures])), groups=range(len(TABLE)))
    winner = quoting(local, NEGATIVE[:quoted])
    request = first_scoring(local, winner)
    assert [bool(own.demonstrations) for own in request.prompts] == [False, *[True] * is_tried]
    assert len(request.rows) == len(TABLE) - quoted * is_tried
    assert bool(first_scoring(problem(groups=local.groups), winner)) == is_tried
