"""Every prompt that a method has scored on one fixed set of rows."""

from collections.abc import Callable, Sequence

from promptshear.prompts.template import Prompt
from promptshear.search.problem import Problem
from promptshear.search.requests import Announce, Score, Steps
from promptshear.tasks.base import Outcomes, Task

_QUERIES_PER_REQUEST = 2000  # Bounds what a crash can lose.
_REPLIES_PER_REQUEST = 500


class Archive:
    def __init__(
        self,
        problem: Problem,
        rows: Sequence[int],
        fitness: Callable[[Outcomes], float] | None = None,
        surrogate: Task | None = None,
    ) -> None:
        """Fitness is the task's own metric unless given. A surrogate's scores are never shown."""
        self._problem = problem
        self._rows = rows
        self._fitness = fitness or (surrogate or problem.task).score
        self._surrogate = surrogate
        self._top = -float("inf")
        self.fitness: dict[Prompt, float] = {}

    def score(self, prompts: Sequence[Prompt], floor: float | None = None) -> Steps[list[float]]:
        """Each prompt's fitness. One that cannot be saved as it reads is the least fit.

        A prompt that is no fitter than `floor` on the first half of the rows stops there.
        """
        waiting = [
            p for p in dict.fromkeys(prompts) if p not in self.fitness and self._problem.allows(p)
        ]
        half = len(self._rows) // 2
        while waiting:
            if floor is None or not half:
                scored = yield from self._extend(waiting, self._rows, {})
            else:
                scored = yield from self._extend(waiting, self._rows[:half], {})
                rest = [prompt for prompt in scored if self.fitness[prompt] > floor]
                while rest:
                    rest = rest[len((yield from self._extend(rest, self._rows[half:], scored))) :]
            waiting = waiting[len(scored) :]
        return [self.fitness.get(prompt, -float("inf")) for prompt in prompts]

    def fittest(self, count: int) -> list[Prompt]:
        """Those within the length limit come first, and of equally fit ones the shorter."""
        return sorted(
            self.fitness, key=lambda p: (self._problem.too_long(p), -self.fitness[p], len(p.bare))
        )[:count]

    def _extend(
        self, prompts: list[Prompt], rows: Sequence[int], earlier: dict[Prompt, Outcomes]
    ) -> Steps[dict[Prompt, Outcomes]]:
        """Score the first few prompts on more rows."""
        task = self._problem.task
        most = _QUERIES_PER_REQUEST if task.labels else _REPLIES_PER_REQUEST
        batch = prompts[: max(1, most // len(rows))]
        answers: list[Outcomes] = yield Score(batch, rows, partial=True, task=self._surrogate)
        scored = {}
        for prompt, new in zip(batch, answers, strict=False):
            scored[prompt] = outcomes = Outcomes.joined([earlier[prompt], new]) if earlier else new
            self.fitness[prompt] = fitness = self._fitness(outcomes)
            if fitness > self._top and len(outcomes) == len(self._rows) and not self._surrogate:
                self._top = fitness
                yield Announce(prompt, task.score(outcomes))
        return scored
