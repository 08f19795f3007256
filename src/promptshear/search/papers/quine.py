"""PromptQuine: a genetic search over which tokens to keep (Wang, Hu and Bing, 2025)."""

import math
import random
from collections.abc import Sequence
from statistics import fmean
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from promptshear.errors import UsageError
from promptshear.prompts.template import Prompt
from promptshear.search.method import Method, MethodSettings
from promptshear.search.papers import surrogate_fitness
from promptshear.search.papers.archive import Archive
from promptshear.search.problem import Problem
from promptshear.search.requests import Steps
from promptshear.tasks.base import Outcomes, Task


class QuineSettings(MethodSettings):
    population: int = Field(30, ge=1)
    children: int = Field(50, ge=1, description="Children in each generation.")
    tournament: float = Field(0.2, gt=0, le=1, description="Share of the population that competes.")
    max_drops: int = Field(4, ge=1, description="A child drops from one to this many units.")
    max_candidates: int = Field(10_000, ge=1)
    min_length: int = Field(15, ge=0, description="Stop when the mean length falls below this.")
    rows_per_class: int = Field(8, ge=1)
    reward_right: float = Field(200, gt=0, description="Weight of a positive gap.")
    reward_wrong: float = Field(180, gt=0, description="Weight of a negative gap.")
    rerank: float | None = Field(
        None,
        gt=0,
        le=1,
        description="Share re-ranked: 0.1 with two classes, else 0.05. In generation, the top 20 "
        "prompts, or 10 for reasoning.",
    )
    rows: int = Field(100, ge=1, description="Rows for fitness in generation.")
    early_stopping: bool = Field(
        True, description="In generation, stop a child that is behind after half of the rows."
    )
    fitness: Literal["metric", "likelihood", "steering"] = Field(
        "metric", description="In generation, a surrogate that needs no decoding."
    )


class Individual(NamedTuple):
    prompt: Prompt
    dropped: frozenset[int]
    fitness: float = 0.0


class Quine(Method):
    """Generational: a generation's children come from one population and are scored together."""

    Settings = QuineSettings
    settings: QuineSettings
    selection_share = 0.4
    from_paper = True

    def __init__(self, problem: Problem, settings: QuineSettings, rng: random.Random) -> None:
        super().__init__(problem, settings, rng)
        self.units = problem.units(problem.start)
        self.rows = problem.fitness_rows(settings.rows_per_class, settings.rows)
        self.archive = Archive(problem, self.rows, self.reward)
        self.stops_early = settings.early_stopping and not problem.task.labels

    def check(self) -> None:
        if self.settings.fitness != "metric" and not surrogate_fitness.available(self.problem):
            raise UsageError(
                f"fitness={self.settings.fitness} needs --task generate on a local model. Leave "
                "the setting out."
            )
        if self.settings.fitness == "likelihood" and not surrogate_fitness.likelihood(self.problem):
            raise UsageError(
                "fitness=likelihood needs each row's whole reply in the --label column, and a "
                "metric other than `number`. Try fitness=steering, or leave the setting out."
            )

    def search(self) -> Steps[None]:
        settings = self.settings
        if surrogate := (yield from self.surrogate()):
            self.archive = Archive(self.problem, self.rows, surrogate=surrogate)
            self.stops_early = False
        population = yield from self.scored([Individual(self.problem.start, frozenset())])
        population *= settings.population
        for made in range(0, settings.max_candidates, settings.children):
            count = min(settings.children, settings.max_candidates - made)
            children = yield from self.breed(population, count)
            # Regularized: parents never compete with their children.
            population = sorted(children, key=lambda child: -child.fitness)[: settings.population]
            exhausted = all(len(one.dropped) == len(self.units) for one in population)
            length = fmean(self.problem.length(one.prompt) for one in population)
            most = self.problem.limits.max_length
            if exhausted or length < min(settings.min_length, math.inf if most is None else most):
                return

    def surrogate(self) -> Steps[Task | None]:
        if self.settings.fitness != "steering":
            return (
                None
                if self.settings.fitness == "metric"
                else surrogate_fitness.likelihood(self.problem)
            )
        steering = yield from surrogate_fitness.steering(self.problem, self.rows, self.rng)
        if steering is None:
            self.notes.append(
                "Fitness was the metric itself: too few rows changed their score between prompts "
                "to give a steering vector."
            )
        return steering

    def breed(self, population: list[Individual], count: int) -> Steps[list[Individual]]:
        return (yield from self.scored([self.child(population) for _ in range(count)], population))

    def child(self, pool: list[Individual]) -> Individual:
        rivals = self.rng.sample(pool, max(1, round(len(pool) * self.settings.tournament)))
        parent = max(rivals, key=lambda rival: rival.fitness)
        kept = [unit for unit in range(len(self.units)) if unit not in parent.dropped]
        drops = self.rng.sample(kept, min(len(kept), self.rng.randint(1, self.settings.max_drops)))
        dropped = parent.dropped.union(drops)
        return Individual(
            self.units.without(dropped, self.units.describe(drops), parent.prompt), dropped
        )

    def scored(
        self, individuals: list[Individual], population: Sequence[Individual] = ()
    ) -> Steps[list[Individual]]:
        floor = min((one.fitness for one in population if self.stops_early), default=None)
        fitness = yield from self.archive.score([one.prompt for one in individuals], floor)
        return [one._replace(fitness=f) for one, f in zip(individuals, fitness, strict=True)]

    def reward(self, outcomes: Outcomes) -> float:
        """The weighted gap between the right label's probability and the best other's."""
        if outcomes.logprobs is None:
            return self.problem.task.score(outcomes)
        gap = outcomes.margins(np.exp(outcomes.logprobs))
        return float(
            np.mean(gap * np.where(gap > 0, self.settings.reward_right, self.settings.reward_wrong))
        )

    def finalists(self) -> list[Prompt]:
        task = self.problem.task
        if not (task.labels or self.settings.rerank):
            return self.archive.fittest(10 if task.follows_reasoning else 20)
        share = self.settings.rerank or (0.1 if len(self.problem.task.labels) == 2 else 0.05)
        return self.archive.fittest(math.ceil(share * len(self.archive.fitness)))


class SteadyQuine(Quine):
    """Steady-state: each child is scored at once, and can be a parent in its own generation."""

    def breed(self, population: list[Individual], count: int) -> Steps[list[Individual]]:
        children: list[Individual] = []
        for _ in range(count):
            children += yield from self.scored([self.child(population + children)], population)
        return children
