"""The prompts that have been scored on all the search's rows, and how they rank."""

import random
from collections.abc import Sequence

from promptshear.prompts.template import Prompt
from promptshear.search.auto.fitness import MetricFitness, SmoothFitness
from promptshear.search.auto.reply_statistics import ReplyStatistics
from promptshear.search.auto.rule_guard import RuleGuard
from promptshear.search.costs import Tally, rows_within
from promptshear.search.problem import Problem
from promptshear.search.requests import Score, Steps
from promptshear.tasks.base import Outcomes
from promptshear.tasks.forms import form_loss

_MOST_ROWS = 500
_WORTHWHILE_WIDENING = 1.5
_BELOW_START_COST = 0.02
_FORM_COST = 4  # Selection refuses a prompt whose replies change their form.
_INTACT_SHARE = 2 / 3


class Leaderboard:
    def __init__(
        self, problem: Problem, pool: Sequence[int], guard: RuleGuard, length_cost: float
    ) -> None:
        """`length_cost` is the fitness that one unit of length is worth."""
        self.rows = list(pool[: problem.costs.pass_rows])
        self.outcomes: dict[Prompt, Outcomes] = {}
        self.guard = guard
        self.replies = None if problem.task.labels else ReplyStatistics(problem)
        self.has_scored = False  # Whether any prompt has earned anything on any row.
        self._problem = problem
        self._pool = pool[:_MOST_ROWS]
        self._length_cost = length_cost
        self._values: dict[tuple[Prompt, float, int], float] = {}

    def begin(self, prompts: Sequence[Prompt]) -> Steps[None]:
        """The first prompt is the start."""
        for prompt in prompts:
            [self.outcomes[prompt]] = yield Score([prompt], self.rows)
            self.start = self.outcomes[prompts[0]]
            self.note(self.rows, [self.outcomes[prompt]])

    def note(self, rows: Sequence[int], answers: Sequence[Outcomes]) -> None:
        self.has_scored |= any(own.values.any() for own in answers)
        if self.replies:
            self.replies.note(rows, answers)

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
        if self.replies:
            return self.replies.order(self.rows, rng)
        offset = rng.randrange(len(self.rows))
        return [*range(offset, len(self.rows)), *range(offset)]

    def wider_scores(self) -> dict[Prompt, float]:
        if len(self.rows) <= self._problem.costs.pass_rows:
            return {}
        return {prompt: self._problem.task.score(own) for prompt, own in self.outcomes.items()}

    def fitness(self, patience: float, shifts: bool = True) -> MetricFitness:
        if self.start.logprobs is None:
            return MetricFitness(self._problem.task)
        return SmoothFitness(self._problem.task, patience, shifts)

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
        shortfall = task.score(self.start) - task.score(outcomes[: len(self.start)])
        value = self.fitness(patience).exact(outcomes) - self.penalty(prompt, outcomes)
        return value if patience or shortfall <= 0 else value - shortfall - _BELOW_START_COST

    def penalty(self, prompt: Prompt, outcomes: Outcomes) -> float:
        length, most = self._problem.length(prompt), self._problem.limits.max_length
        excess = 0 if most is None else max(0, length - most)
        too_long = bool(excess) + excess / max(1, self._problem.length(self._problem.start))
        return self._length_cost * length + too_long + _FORM_COST * form_loss(self.start, outcomes)
