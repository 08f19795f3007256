"""Find `tuned`: of a few prompts, the one whose readout does best, and that readout."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from promptshear.models.base import ReadFeatures
from promptshear.prompts import examples
from promptshear.prompts.template import Prompt
from promptshear.search.costs import rows_within
from promptshear.search.problem import Problem
from promptshear.search.requests import BudgetSpent, CheckBudget, Score, Steps
from promptshear.tasks.base import Outcomes
from promptshear.tasks.classification.readout import Readout
from promptshear.tasks.classification.readout_fitting import Fit, fit_readout
from promptshear.tasks.classification.task import Classification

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
    task, fallback = problem.task.ranked(), None if problem.task.reply_tokens else known
    reads_states = problem.can_ask(ReadFeatures)
    rivals = [*_undemonstrated(problem, prompts[0]), *prompts] if reads_states else prompts[:1]
    rivals = [own for own in dict.fromkeys(rivals) if _leaves_rows(problem, task, own, rows)]
    if not rivals:
        return None
    fallback = fallback if prompts[0] in rivals else None
    with suppress(BudgetSpent):
        if reads_states:
            return (yield from _best_of(problem, replace(task, reads_states=True), rivals, rows))
        if fallback is None:
            return (yield from _best_of(problem, task, rivals, rows))
    if fallback is None or len(fallback) < _LEAST_ROWS_PER_CLASS * len(task.classes):
        return None
    return Tuned(prompts[0], *fit_readout(task, fallback)[:2])


def _undemonstrated(problem: Problem, prompt: Prompt) -> list[Prompt]:
    """Without its demonstrations a prompt is shorter, and their rows can be fitted on."""
    if not (shown := prompt.demonstrations):
        return []
    bare = prompt.derive(examples.without(prompt, shown), "Dropped the demonstrations")
    return [bare] if problem.allows(bare) else []


def _leaves_rows(
    problem: Problem, task: Classification, prompt: Prompt, rows: Sequence[int]
) -> bool:
    """Whether half of each class is left to fit on, after the prompt's demonstrations.

    A readout neglects a class that it has hardly seen, and cross-validation cannot show that.
    """
    whole, left = (
        Counter(problem.table[row][task.column] for row in own)
        for own in (rows, problem.unquoted(rows, [prompt]))
    )
    return all(2 * left[name] >= count for name, count in whole.items())


def _best_of(
    problem: Problem, task: Classification, prompts: list[Prompt], rows: Sequence[int]
) -> Steps[Tuned]:
    def fit(outcomes: Outcomes, rows: Sequence[int]) -> Fit:
        return fit_readout(task, outcomes, [problem.groups[row] for row in rows if problem.groups])

    wanted = min(len(rows), max(_COMPARING_ROWS, 5 * len(task.classes)))
    tokens = _MARGIN * (yield CheckBudget()).tokens
    # Rows matter more than rivals.
    while prompts[1:] and rows_within(problem, prompts, tokens) < wanted:
        prompts.pop()
    used = problem.unquoted(rows, prompts)[: min(wanted, rows_within(problem, prompts, tokens))]
    if len(used) < _LEAST_ROWS_PER_CLASS * len(task.classes):
        raise BudgetSpent
    answers: list[Outcomes] = yield Score(prompts, used, partial=True, task=task)
    fits = [fit(outcomes, used) for outcomes in answers]
    place = min(range(len(fits)), key=lambda place: fits[place].loss)
    prompt, pieces, taken = prompts[place], [answers[place]], set(used)
    rest = [row for row in problem.unquoted(rows, [prompt]) if row not in taken]
    rest = rest[: max(0, _MOST_ROWS - len(used))]
    with suppress(BudgetSpent):
        while more := rest[
            : rows_within(problem, [prompt], _MARGIN * (yield CheckBudget()).tokens)
        ]:
            pieces += yield Score([prompt], more, task=task)
            used, rest = [*used, *more], rest[len(more) :]
    return Tuned(prompt, *(fit(Outcomes.joined(pieces), used) if pieces[1:] else fits[place])[:2])
