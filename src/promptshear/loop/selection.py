"""Choose among a method's finalists, on the validation rows."""

import math
from collections.abc import Sequence
from contextlib import suppress

from promptshear.prompts.template import Prompt
from promptshear.results.statistics import collapsed
from promptshear.search.problem import Problem
from promptshear.search.requests import BudgetSpent, Score, Steps
from promptshear.tasks.base import Outcomes
from promptshear.tasks.forms import form_loss

_QUERIES_PER_REQUEST = 1000


def score_finalists(
    problem: Problem, finalists: Sequence[Prompt], rows: Sequence[int]
) -> Steps[dict[Prompt, Outcomes]]:
    """The start, and then as many finalists as the budget allows."""
    scored: dict[Prompt, Outcomes] = {}
    waiting = list(dict.fromkeys([problem.start, *finalists]))
    with suppress(BudgetSpent):
        while waiting and rows:
            batch = waiting[: max(1, _QUERIES_PER_REQUEST // len(rows))]
            answers = yield Score(batch, rows, partial=True)
            scored.update(zip(batch, answers, strict=False))
            waiting = waiting[len(answers) :]
    return scored


def eligible(problem: Problem, outcomes: dict[Prompt, Outcomes]) -> dict[Prompt, float]:
    """The scores of the finalists that keep the form of the start's replies, and every class."""
    start = outcomes.get(problem.start)
    return {
        prompt: problem.task.score(own)
        for prompt, own in outcomes.items()
        if start and not form_loss(start, own)
        if problem.too_long(problem.start) or not collapsed(problem.task, start, own)
    }


def choose(problem: Problem, scores: dict[Prompt, float], tolerance: float) -> Prompt:
    """The shortest within `tolerance` points of the top, and never one worse than the start.

    Only a length limit that nothing as good as the start meets can force a worse one.
    """
    if not scores:
        return problem.start
    allowed = {p: score for p, score in scores.items() if not problem.too_long(p)} or scores
    top = max(allowed.values())
    floor = max(top - tolerance / 100, min(top, scores[problem.start])) - 1e-9
    return min(
        (prompt for prompt, score in allowed.items() if score >= floor),
        key=lambda prompt: (problem.length(prompt), -scores[prompt]),
    )


def on_more_rows(
    problem: Problem, scores: dict[Prompt, float], wider: dict[Prompt, float]
) -> dict[Prompt, float]:
    """The scores to choose by: the `wider` ones, of those that are no worse than the start."""
    qualified = {
        prompt: wider[prompt]
        for prompt, score in scores.items()
        if prompt in wider and score >= scores[problem.start] and not problem.too_long(prompt)
    }
    return {problem.start: -math.inf} | qualified if qualified else scores


def front(problem: Problem, scores: dict[Prompt, float]) -> list[Prompt]:
    """The prompts that no other beats on both score and length, shortest first."""
    points: list[Prompt] = []
    for prompt in sorted(scores, key=lambda p: (problem.length(p), -scores[p])):
        if not points or scores[prompt] > scores[points[-1]]:
            points.append(prompt)
    return points
