"""Every prompt that a method has scored on one fixed set of rows."""

from collections.abc import Callable, Sequence

from promptshear.prompts.template import Prompt
from promptshear.search.problem import Problem
from promptshear.search.requests import Announce, Score, Steps
from promptshear.tasks.base import Outcomes

_QUERIES_PER_REQUEST = 2000  # Bounds what a crash can lose.


class Archive:
    def __init__(
        self,
        problem: Problem,
        rows: Sequence[int],
        fitness: Callable[[Outcomes], float] | None = None,
    ) -> None:
        """Fitness is the task's own metric unless given."""
        self._problem = problem
        self._rows = rows
        self._fitness = fitness or problem.task.score
        self._top = -float("inf")
        self.fitness: dict[Prompt, float] = {}

    def score(self, prompts: Sequence[Prompt]) -> Steps[list[float]]:
        """Each prompt's fitness. One that cannot be saved as it reads is the least fit."""
        waiting = [
            p for p in dict.fromkeys(prompts) if p not in self.fitness and self._problem.allows(p)
        ]
        while waiting:
            batch = waiting[: max(1, _QUERIES_PER_REQUEST // len(self._rows))]
            answers: list[Outcomes] = yield Score(batch, self._rows, partial=True)
            for prompt, outcomes in zip(batch, answers, strict=False):
                self.fitness[prompt] = fitness = self._fitness(outcomes)
                if fitness > self._top:
                    self._top = fitness
                    yield Announce(prompt, self._problem.task.score(outcomes))
            waiting = waiting[len(answers) :]
        return [self.fitness.get(prompt, -float("inf")) for prompt in prompts]

    def fittest(self, count: int) -> list[Prompt]:
        """Those within the length limit come first, and of equally fit ones the shorter."""
        return sorted(
            self.fitness, key=lambda p: (self._problem.too_long(p), -self.fitness[p], len(p.bare))
        )[:count]
