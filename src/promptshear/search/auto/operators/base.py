"""An operator proposes edits to the leading prompt. Add one here, and name it in a task's plan."""

import random
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from promptshear.prompts.template import Prompt
from promptshear.prompts.units import Units
from promptshear.search.auto.edits import Edit
from promptshear.search.auto.fitness import MetricFitness
from promptshear.search.auto.leaderboard import Leaderboard
from promptshear.search.problem import Problem
from promptshear.search.requests import Steps
from promptshear.tasks.base import Outcomes


@dataclass(frozen=True)
class Context:
    """What an operator knows in one round."""

    problem: Problem
    units: Units  # The parent's.
    leaderboard: Leaderboard
    fitness: MetricFitness
    donors: Sequence[int]  # Rows that may be quoted. No prompt is scored on them.
    tokens: float  # The round's budget.
    rng: random.Random

    @property
    def parent(self) -> Prompt:
        return self.units.prompt

    @property
    def outcomes(self) -> Outcomes:
        return self.leaderboard.outcomes[self.parent]


class Operator(ABC):
    switch: ClassVar[str | None] = None  # The setting that turns it off.

    @abstractmethod
    def propose(self, context: Context) -> list[Edit] | Steps[list[Edit]]:
        """The most promising first. It may be a generator, and so ask things as a method does."""
