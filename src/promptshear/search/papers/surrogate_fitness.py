"""Make a surrogate for a generation metric. Ask for its scores with `Score(task=...)`."""

import random
from collections.abc import Sequence

import numpy as np

from promptshear.models.base import ScoreText
from promptshear.prompts.template import Prompt
from promptshear.search.problem import Problem
from promptshear.search.requests import ReadStates, Score, Steps
from promptshear.tasks.generation.surrogates import Likelihood, Steering, steering_vector
from promptshear.tasks.generation.task import Generation

_PROBES = 4  # Random prunings that are decoded to find pairs.
_PROBE_DROP = 0.2
_LEAST_PAIRS = 3


def available(problem: Problem) -> bool:
    return problem.can_ask(ScoreText) and not problem.task.labels


def likelihood(problem: Problem) -> Likelihood | None:
    """None without a local model, or without references that are whole replies."""
    task = problem.task
    if not (available(problem) and isinstance(task, Generation) and task.column):
        return None
    return None if task.follows_reasoning else Likelihood(**vars(task))


def steering(problem: Problem, rows: Sequence[int], rng: random.Random) -> Steps[Steering | None]:
    """A pair is one row behind the prompts that the real metric found best and worst for it.

    None if too few rows have such a pair.
    """
    task, units, bare = problem.task, problem.units(problem.start), _bare(problem)
    assert isinstance(task, Generation)
    masks = [[u for u in range(len(units)) if rng.random() < _PROBE_DROP] for _ in range(_PROBES)]
    # The bare query comes last and so loses ties: it differs from the rest in more than its score.
    prompts = [problem.start, *filter(problem.allows, map(units.without, masks)), bare]
    values = np.array([outcomes.values for outcomes in (yield Score(prompts, rows))]).T
    pairs = [(row, own) for row, own in zip(rows, values, strict=True) if np.ptp(own)]
    if len(pairs) < _LEAST_PAIRS:
        return None
    better = [(prompts[own.argmax()], row) for row, own in pairs]
    worse = [(prompts[own.argmin()], row) for row, own in pairs]
    states = yield ReadStates(better + worse)
    layer, vector = steering_vector(states[: len(pairs)] - states[len(pairs) :])
    return Steering(**vars(task), bare=bare, layer=layer, vector=vector)


def _bare(problem: Problem) -> Prompt:
    """The prompt from the line of its first placeholder on."""
    parts = problem.start.parts
    first = next((i for i, part in enumerate(parts) if part.kind == "slot"), None)
    if first is None:
        return Prompt(())
    heading = [part._replace(text=part.text.rpartition("\n")[2]) for part in parts[:first][-1:]]
    return Prompt.of([*heading, *parts[first:]])
