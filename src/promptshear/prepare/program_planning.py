"""Size a program's budget. Only its calls can be counted, not its tokens or its price."""

import math

from promptshear.config.budget import Budget, Cost
from promptshear.errors import UsageError
from promptshear.models.base import Usage
from promptshear.prepare.job import Job
from promptshear.prepare.planning import Planner
from promptshear.prepare.probing import probing_limit
from promptshear.results.result import Estimate

_CALLS_PER_TEST_ROW = 2.5  # The start and the winner, and room to repeat calls that raise.
_TEST_SHARE = 0.4  # The most of a budget that rows from DATA may take.
_MOST_TEST_ROWS = 200  # Where no budget in calls says how many are affordable.
_LEAST_SEARCH_CALLS = 30
_DEFAULT_PASSES, _PASS_ROWS = 15, (20, 60)


def planner_for(job: Job) -> Planner:
    return ProgramPlanner(job) if job.program else Planner(job)


def most_test_rows(budget: Budget | None) -> int:
    if budget is None or budget.unit != "calls":
        return _MOST_TEST_ROWS
    return max(1, int(_TEST_SHARE * budget.amount / _CALLS_PER_TEST_ROW))


class ProgramPlanner(Planner):
    def estimate(self, given: str | None) -> Estimate:
        job, budget = self.job, self._chosen(given)
        self._check_covers_test(budget)
        return Estimate(
            budget=str(budget),
            calls=round(budget.amount) if budget.unit == "calls" else None,
            tokens=None,
            usd=None,
            minutes=None,
            start=job.task.layout.saved(job.start),
            length=job.problem.length(job.start),
            split=job.spec.rows.counts,
        )

    def pays_for_test(self, budget: Budget) -> bool:
        return budget.unit == "calls"

    def _test(self, growth: int | None = None) -> Usage:
        return Usage(calls=math.ceil(_CALLS_PER_TEST_ROW * self._start_on_test.calls))

    def _chosen(self, given: str | None) -> Budget:
        if given is not None:
            return Budget.parse(given, for_program=True)
        least, most = _PASS_ROWS
        rows = min(max(least, len(self.job.spec.rows.search)), most)
        return Budget(amount=_DEFAULT_PASSES * rows + self._needed(), unit="calls")

    def _check_covers_test(self, budget: Budget) -> None:
        if budget.unit == "calls" and budget.amount < (least := self._needed()):
            raise UsageError(
                f"A budget of {budget} cannot pay for a search and the final test, which need at "
                f"least {least:,} calls. Raise it, or give fewer rows with test=."
            )

    def _needed(self) -> int:
        probed = self.job.spec.probing
        probing = probed if probed.calls else probing_limit(self.job)
        return probing.calls + self._test().calls + _LEAST_SEARCH_CALLS

    @staticmethod
    def _share(budget: Budget, usage: Usage) -> float:
        return budget.share(Cost(calls=usage.calls))
