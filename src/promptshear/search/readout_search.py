"""Find `tuned`: of a few prompts, the one whose readout does best, and that readout."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from promptshear.models.base import LikelyWords
from promptshear.prompts.template import Prompt
from promptshear.search.costs import rows_within
from promptshear.search.problem import Problem
from promptshear.search.requests import BudgetSpent, CheckBudget, FindWords, Score, Steps
from promptshear.tasks.base import Outcomes
from promptshear.tasks.classification.readout import Readout
from promptshear.tasks.classification.readout_fitting import fit_readout, promise
from promptshear.tasks.classification.task import Classification

_WORDS = 2000
_WORD_FINDING_ROWS = 4
_COMPARING_ROWS = 200
_MOST_ROWS = 1000
_LEAST_ROWS_PER_CLASS = 2
_MARGIN = 0.9  # Costs are estimates.


class Tuned(NamedTuple):
    prompt: Prompt
    readout: Readout
    score: float  # Cross-validated.


def tune(
    problem: Problem, prompts: Sequence[Prompt], rows: Sequence[int], known: Outcomes | None
) -> Steps[Tuned | None]:
    """`known` are the first prompt's outcomes, to fall back on if no more can be scored."""
    assert isinstance(problem.task, Classification)
    task = problem.task.ranked()
    prompt, outcomes = prompts[0], None if problem.task.reply_tokens else known
    with suppress(BudgetSpent):
        if problem.can_ask(LikelyWords):
            task, prompt, outcomes = yield from _with_words(problem, task, prompts, rows)
        elif outcomes is None:
            count = rows_within(problem, [prompt], _MARGIN * (yield CheckBudget()).tokens)
            if fitting := rows[: min(count, _MOST_ROWS)]:
                [outcomes] = yield Score([prompt], fitting, task=task)
    if outcomes is None or len(outcomes) < _LEAST_ROWS_PER_CLASS * len(task.classes):
        return None
    return Tuned(prompt, *fit_readout(task, outcomes))


def _with_words(
    problem: Problem, task: Classification, prompts: Sequence[Prompt], rows: Sequence[int]
) -> Steps[tuple[Classification, Prompt, Outcomes]]:
    prompts = list(dict.fromkeys(prompts))
    wanted = min(len(rows), max(_COMPARING_ROWS, 5 * len(task.classes)))
    tokens = _MARGIN * (yield CheckBudget()).tokens
    # Rows matter more than rivals.
    while prompts[1:] and rows_within(problem, prompts, tokens) < wanted + _WORD_FINDING_ROWS:
        prompts.pop()
    count = min(wanted, rows_within(problem, prompts, tokens) - _WORD_FINDING_ROWS)
    if count < _LEAST_ROWS_PER_CLASS * len(task.classes):
        raise BudgetSpent
    task = replace(task, words=(yield FindWords(prompts, rows[:_WORD_FINDING_ROWS], _WORDS)))
    answers: list[Outcomes] = yield Score(prompts, rows[:count], partial=True, task=task)
    prompt, outcomes = max(zip(prompts, answers, strict=False), key=lambda a: promise(task, a[1]))
    more = rows_within(problem, [prompt], _MARGIN * (yield CheckBudget()).tokens)
    if rest := rows[count : min(count + more, _MOST_ROWS)]:
        with suppress(BudgetSpent):
            outcomes = Outcomes.joined([outcomes, *(yield Score([prompt], rest, task=task))])
    return task, prompt, outcomes
