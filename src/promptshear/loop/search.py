"""Search, and then choose the winner. Runs and integrations both go through here."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from promptshear.loop.driver import Driver
from promptshear.loop.selection import choose, eligible, on_more_rows, score_finalists
from promptshear.prepare.planning import Stages
from promptshear.prompts.template import Prompt
from promptshear.search.method import Method
from promptshear.search.requests import BudgetSpent
from promptshear.tasks.base import Outcomes


class Selected(NamedTuple):
    best: Prompt
    scores: dict[Prompt, float]  # The finalists', on the validation rows.
    outcomes: Outcomes | None  # The winner's, on the same rows.


def search_and_select(
    method: Method,
    driver: Driver,
    stages: Stages,
    validation: Sequence[int],
    tolerance: float | None,
    begin: Callable[[str, float], None],
) -> Selected:
    """`begin` is given each stage's name, and the share of the budget that it may reach."""
    problem = method.problem
    begin("Searching", stages.search)
    with suppress(BudgetSpent):
        driver.drive(method.search())
    begin("Selecting", stages.selection)
    finalists = [*problem.earlier, *method.finalists()]
    rows = problem.unquoted(validation or method.scored_rows(), finalists)[: stages.validation_rows]
    outcomes = driver.drive(score_finalists(problem, finalists, rows))
    outcomes = driver.refusals.comparable(outcomes, rows)
    scores = eligible(problem, outcomes)
    best = choose(
        problem,
        on_more_rows(problem, scores, {} if validation else method.wider_scores()),
        method.default_tolerance if tolerance is None else tolerance,
    )
    return Selected(best, scores, outcomes.get(best))
