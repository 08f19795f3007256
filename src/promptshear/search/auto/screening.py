"""Rank children before any is decoded, by how likely they make each row's best known reply."""

import random
from collections.abc import Sequence

import numpy as np

from promptshear.models.base import Query, ScoreText
from promptshear.prompts.template import Prompt
from promptshear.search.auto.leaderboard import Leaderboard
from promptshear.search.costs import Tally
from promptshear.search.problem import Problem
from promptshear.search.requests import Consult, Steps
from promptshear.tasks.generation.task import Generation

_ROWS = 4  # More rank no better.
_ENDING_TOKENS = 4


def screened(
    problem: Problem,
    board: Leaderboard,
    parent: Prompt,
    children: Sequence[Prompt],
    tokens: float,
    rng: random.Random,
) -> Steps[tuple[list[Prompt], float]]:
    """The children that `tokens` can screen, likeliest first, and what that cost.

    Where the model gives no likelihoods, or few replies beat the parent's, they come back unranked.
    """
    task = problem.task
    if not (board.replies and isinstance(task, Generation) and problem.can_ask(ScoreText)):
        return [*children], 0.0
    known = dict(zip(board.rows, board.outcomes[parent].values, strict=True))
    targets = board.replies.better_replies(known, _ROWS, rng)
    tally = Tally(problem)
    chosen = [child for child in children if tally.add(child, _ROWS, tokens)]
    # Decoding stops at the end of the context, but a given reply must fit it whole.
    longest = (
        max(map(problem.length, chosen), default=0) + task.decoding.max_tokens + _ENDING_TOKENS
    )
    if len(targets) < _ROWS or len(chosen) < 2 or longest > (problem.limits.room or longest):
        return [*children], 0.0
    queries = [
        Query(task.layout.chat(prompt, problem.table[row]), ScoreText(reply, task.decoding.ending))
        for prompt in chosen
        for row, reply in targets.items()
    ]
    means = np.reshape((yield Consult("target", queries, chosen)), (len(chosen), -1)).mean(axis=1)
    return [chosen[place] for place in np.argsort(-means, kind="stable")], tally.tokens(_ROWS)
