"""The prompts that have been scored on all the search's rows, and how they rank."""

import random
from collections.abc import Sequence

from promptshear.prompts.template import Prompt
from promptshear.search.auto.fitness import MetricFitness, SmoothFitness
from promptshear.search.auto.reply_statistics import ReplyStatistics
from promptshear.search.costs import Tally, rows_within
from promptshear.search.problem import Problem
from promptshear.search.requests import Score, Steps
from promptshear.tasks.base import Outcomes

_MOST_ROWS = 500
_WORTHWHILE_WIDENING = 1.5
_LEAST_LENGTH_UNIT = 40
_INTACT_SHARE = 2 / 3


class Leaderboard:
    def __init__(
        self, problem: Problem, pool: Sequence[int], length_cost: float, shifts: bool
    ) -> None:
        self.rows = list(pool[: problem.pass_rows])
        self.outcomes: dict[Prompt, Outcomes] = {}
        self.experience = None if problem.task.labels else ReplyStatistics(problem)
        self._problem = problem
        self._pool = pool[:_MOST_ROWS]
        self._length_cost = length_cost / 100
        self._shifts = shifts
        self._values: dict[tuple[Prompt, float, int], float] = {}

    def begin(self) -> Steps[None]:
        [self._start] = yield Score([self._problem.start], self.rows)
        self.outcomes[self._problem.start] = self._start
        if self.experience:
            self.experience.note(self.rows, [self._start])
        for winner in self._problem.earlier[:1]:
            [self.outcomes[winner]] = yield Score([winner], self.rows)

    def widen(self, patience: float, tokens: float) -> Steps[bool]:
        """Where each row pays for the prompt, a leader that has shrunk can afford more rows.

        The leaders go on, as far as `tokens` allow, and the rest drop out.
        """
        leader = self.leader(patience)
        count = min(rows_within(self._problem, [leader], tokens), len(self._pool))
        if count < _WORTHWHILE_WIDENING * len(self.rows):
            return False
        tally = Tally(self._problem, [leader])
        rivals = [*self._problem.earlier[:1], *self.ranked(0.0)[:2]]
        kept = list(
            dict.fromkeys([leader, *(p for p in rivals if tally.add(p, count, 2 * tokens))])
        )
        answers = yield Score(kept, self._pool[:count])
        self.rows, self.outcomes = list(self._pool[:count]), dict(zip(kept, answers, strict=True))
        return True

    def order(self, rng: random.Random) -> list[int]:
        """Each race starts at other rows, so that no few rows get to filter every edit."""
        if self.experience:
            return self.experience.order(self.rows, rng)
        offset = rng.randrange(len(self.rows))
        return [*range(offset, len(self.rows)), *range(offset)]

    def wider_scores(self) -> dict[Prompt, float]:
        if len(self.rows) <= self._problem.pass_rows:
            return {}
        return {prompt: self._problem.task.score(own) for prompt, own in self.outcomes.items()}

    def fitness(self, patience: float) -> MetricFitness:
        if self._start.logprobs is None:
            return MetricFitness(self._problem.task)
        return SmoothFitness(self._problem.task, patience, self._shifts)

    def ranked(self, patience: float) -> list[Prompt]:
        return sorted(self.outcomes, key=lambda prompt: -self.value(prompt, patience))

    def leader(self, patience: float) -> Prompt:
        return self.ranked(patience)[0]

    def intact_leader(self) -> Prompt:
        """The best of those that keep most of the start."""
        least = _INTACT_SHARE * self._problem.length(self._problem.start)
        ranked = self.ranked(0.0)
        return next((p for p in ranked if self._problem.length(p) >= least), ranked[0])

    def value(self, prompt: Prompt, patience: float) -> float:
        key = prompt, patience, len(self.rows)
        if key not in self._values:
            self._values[key] = self._value(prompt, patience)
        return self._values[key]

    def _value(self, prompt: Prompt, patience: float) -> float:
        """Selection refuses what scores below the start, so falling short of it counts double."""
        task, outcomes = self._problem.task, self.outcomes[prompt]
        shortfall = task.score(self._start) - task.score(outcomes[: len(self._start)])
        value = self.fitness(patience).exact(outcomes) - self.penalty(prompt)
        return value if patience or shortfall <= 0 else value - shortfall - self._length_cost

    def penalty(self, prompt: Prompt) -> float:
        problem = self._problem
        length, unit = (
            problem.length(prompt),
            max(problem.length(problem.start), _LEAST_LENGTH_UNIT),
        )
        excess = max(0, length - problem.max_length) if problem.max_length is not None else 0
        return self._length_cost * length / unit + bool(excess) + excess / unit
