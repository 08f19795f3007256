"""SPELL: a genetic search in which a language model writes the children (Li and Wu, 2023)."""

import math
import random
from collections.abc import Sequence
from typing import Literal, cast

import numpy as np
from pydantic import Field

from promptshear.errors import UsageError
from promptshear.prompts.template import Prompt
from promptshear.search.method import Method
from promptshear.search.papers.archive import Archive
from promptshear.search.problem import Problem
from promptshear.search.requests import Steps
from promptshear.search.rewriting.rewriter import Draft, Order, Rewriter, RewriterSettings
from promptshear.tasks.base import Outcomes

_FINALISTS = 10


class SpellSettings(RewriterSettings):
    population: int = Field(20, ge=1)
    rounds: int = Field(500, ge=1)
    one_parent: int = Field(5, ge=0, description="Children made from one parent in each round.")
    two_parents: int = Field(5, ge=0, description="Children made from two.")
    temperature: float = Field(
        1.0, gt=0, description="Of the roulette. At 1, the paper's, it is nearly uniform."
    )
    fitness: Literal["accuracy", "cross-entropy"] = Field(
        "accuracy", description="`accuracy` stands for the run's own metric."
    )
    rows_per_class: int = Field(16, ge=1)
    rows: int = Field(50, ge=1, description="Rows for fitness in generation.")


class Spell(Method):
    Settings = SpellSettings
    settings: SpellSettings
    from_paper = True

    def __init__(self, problem: Problem, settings: SpellSettings, rng: random.Random) -> None:
        super().__init__(problem, settings, rng)
        self.rewriter = Rewriter(problem, rng, settings)
        self.archive = Archive(
            problem,
            problem.fitness_rows(settings.rows_per_class, settings.rows),
            _log_likelihood if settings.fitness == "cross-entropy" else None,
        )

    def check(self) -> None:
        if not self.problem.limits.has_rewriter:
            raise UsageError(
                "--method spell needs a model to write its prompts. Name one with --rewriter MODEL."
            )
        if not self.settings.one_parent + self.settings.two_parents:
            raise UsageError("A round needs children. Set one_parent or two_parents above 0.")
        if self.settings.fitness == "cross-entropy" and not self.problem.task.has_probabilities:
            raise UsageError(
                "fitness=cross-entropy needs the probabilities of labels, and this run reads the "
                "model's text. Leave the setting out."
            )

    def search(self) -> Steps[None]:
        try:
            yield from self.evolve()
        finally:
            self.notes.append(self.rewriter.log.summary())
        if self.rewriter.log.is_failing and len(self.archive.fitness) == 1:
            raise UsageError(self.rewriter.log.summary())

    def evolve(self) -> Steps[None]:
        settings = self.settings
        passages = self.rewriter.passages(self.problem.start)
        population = yield from self.scored([Draft(self.problem.start, passages.texts)])
        population *= settings.population
        for _ in range(settings.rounds):
            sizes = [1] * settings.one_parent + [2] * settings.two_parents
            orders = [Order(self.parents(population, size)) for size in sizes]
            children = yield from self.rewriter.rewrite(passages, orders)
            pool = population + (yield from self.scored(children))
            population = [max(pool, key=_fitness), *self.roulette(pool, settings.population - 1)]
            if self.rewriter.log.is_spent:
                return

    def parents(self, population: Sequence[Draft], count: int) -> list[Draft]:
        """Two parents differ, unless the whole population is one prompt."""
        [first] = self.roulette(population, 1)
        others = [one for one in population if one.prompt != first.prompt]
        return [first, *self.roulette(others, count - 1)] if others else [first]

    def roulette(self, pool: Sequence[Draft], count: int) -> list[Draft]:
        top = max(map(_fitness, pool))
        weights = [math.exp((_fitness(one) - top) / self.settings.temperature) for one in pool]
        return self.rng.choices(pool, weights, k=count)

    def scored(self, drafts: Sequence[Draft]) -> Steps[list[Draft]]:
        fitness = yield from self.archive.score([draft.prompt for draft in drafts])
        return [one._replace(score=f) for one, f in zip(drafts, fitness, strict=True)]

    def finalists(self) -> list[Prompt]:
        return self.archive.fittest(_FINALISTS)


def _fitness(draft: Draft) -> float:
    return cast(float, draft.score)


def _log_likelihood(outcomes: Outcomes) -> float:
    assert outcomes.logprobs is not None and outcomes.truth is not None
    return float(outcomes.logprobs[np.arange(len(outcomes)), outcomes.truth].mean())
