"""The one loop: search, select, fit a readout and test, within one budget."""

import json
import math
from contextlib import suppress

from promptshear.config.budget import Budget
from promptshear.config.callback import Callback, Status
from promptshear.loop.driver import Driver
from promptshear.loop.evaluator import Evaluator
from promptshear.loop.holdout import Tested, test
from promptshear.loop.lessons import earlier_rules, lessons
from promptshear.loop.refusals import answered
from promptshear.loop.result_builder import Findings, assemble
from promptshear.loop.search import Selected, search_and_select
from promptshear.models.base import Usage
from promptshear.models.program import TOKENS_PER_CALL
from promptshear.prepare.job import Job
from promptshear.prepare.program_planning import planner_for
from promptshear.prompts.template import Prompt
from promptshear.results.result import Milestone, Result
from promptshear.search.readout_search import tune
from promptshear.search.requests import Announce, BudgetSpent
from promptshear.storage.folder import write_prompt
from promptshear.storage.store import Store

_PACING_BATCHES = (1, 2, 4, 8, 16, 32)
_PACING_SHARE = 0.04
_UNLIMITED = Budget(amount=math.inf, unit="tokens")


class Phase:
    """The spending of one budget. A run gets another phase each time that it is extended."""

    def __init__(
        self, store: Store, job: Job, budget: Budget, earlier: list[Result], callback: Callback
    ) -> None:
        self._store = store
        self._job = job
        self._earlier = earlier
        self._callback = callback
        self._planner = planner_for(job)
        self._evaluator = Evaluator(store, job.models(), budget, len(earlier))
        self._stage = "Searching"
        self._history: list[Milestone] = []
        warm = job.spec.warm_start
        self._warm = Prompt(tuple(warm.parts)) if warm and warm.phase == len(earlier) else None

    def run(self) -> Result:
        job, evaluator, planner = self._job, self._evaluator, self._planner
        notes = [self._warm_note()] if self._warm else []
        for note in notes:
            self._callback.note(note)
        self._find_pace()
        stages = planner.stages(evaluator.budget, evaluator.allowance(planner.usd_per_token).tokens)
        evaluator.follow_pace()
        winners = [result.best.template for result in reversed(self._earlier)]
        winners = list(dict.fromkeys([self._warm, *winners])) if self._warm else winners
        method = job.method(winners, stages.validation_rows, stages.growth)
        driver = Driver(method.problem, evaluator, planner.usd_per_token, self._on_step)
        driver.seen.update(json.loads(self._store.document("seen") or "[]"))
        rows = job.spec.rows
        method.rules.update(earlier_rules(self._earlier, rows))
        selected = search_and_select(
            method, driver, stages, rows.validation, job.spec.settings.tolerance, self._begin
        )
        if self._warm and self._warm not in selected.scores and selected.best == job.start:
            # The earlier version may have left too little of the budget to compare the two.
            selected = Selected(self._warm, selected.scores, None)
        self._save(selected.best)

        tuned = None
        if job.problem.has_readout:
            self._begin("Fitting a readout", stages.readout)
            prompts = [selected.best, *method.readout_finalists(selected.best)]
            prompts += [r.tuned.template for r in self._earlier[-1:] if r.tuned]
            fitting = [*rows.search, *rows.validation]
            tuned = driver.drive(tune(method.problem, prompts, fitting, selected.outcomes))

        notes += method.notes
        learnt = lessons(method, selected.best, rows, driver.refusals.rows)
        findings = Findings(
            selected.best, tuned, selected.scores, self._history, notes, driver.refusals, learnt
        )
        tested, usage = self._test(findings)
        result = assemble(
            job, findings, tested, evaluator, usage, self._earlier, self._store.folder
        )
        self._store.save_documents(
            {
                f"result {len(self._earlier)}": result.model_dump_json(),
                "test": tested.by_row().model_dump_json(),
                "seen": json.dumps(sorted(driver.seen)),
            }
        )
        return result

    def _save(self, prompt: Prompt) -> None:
        record = self._job.spec.record
        write_prompt(self._store.folder, record.layout.saved(prompt), record.prompt_style)

    def _warm_note(self) -> str:
        spent = "What it spent counts against the budget."
        if self._evaluator.budget.unit == "candidates":
            spent = "It kept no count of its candidates, so only those scored again are counted."
        return (
            f"Version {self._job.spec.version} began this search, which goes on from its best "
            f"prompt so far and its stored answers. {spent}"
        )

    def _find_pace(self) -> None:
        """Time a server on ever larger batches of rows, which the search needs anyway."""
        job, evaluator, rows = self._job, self._evaluator, self._job.spec.rows
        is_timed = job.target.server or job.program
        if self._earlier:
            if is_timed:
                spent = self._earlier[-1].spent
                tokens = TOKENS_PER_CALL * spent.calls if job.program else spent.tokens
                evaluator.set_pace(tokens, spent.seconds)
            return
        evaluator.charge(job.spec.probing)
        self._save(self._warm or job.start)
        with suppress(BudgetSpent):
            for size in _PACING_BATCHES if evaluator.budget.unit == "seconds" and is_timed else ():
                batch = [rows.table[row] for row in rows.search[size - 1 : 2 * size - 1]]
                # The first call alone says little: it fills the server's cache.
                if not batch or (size > 2 and evaluator.share > _PACING_SHARE):
                    return
                evaluator.set_pace(0, 0)
                answered(job.task.measure, [job.start], batch, evaluator.ask)

    def _test(self, findings: Findings) -> tuple[Tested, Usage]:
        """Also gives all that the phase was billed for."""
        job, evaluator = self._job, self._evaluator
        self._begin("Testing", 1 + evaluator.budget.top_up / evaluator.budget.amount)
        evaluator.retries_refusals = True
        tester = evaluator
        if not self._planner.pays_for_test(evaluator.budget):
            tester = Evaluator(self._store, job.models(), _UNLIMITED, -1 - len(self._earlier))
        tested = test(job, findings.best, findings.tuned, tester, self._show)
        is_extra = tester is not evaluator and job.test_is_billed
        return tested, evaluator.usage + (tester.usage if is_extra else Usage())

    def _begin(self, stage: str, ceiling: float) -> None:
        self._stage, self._evaluator.ceiling = stage, ceiling
        self._show(0.0 if stage == "Testing" else None)  # The test counts rows, not budget.

    def _on_step(self, leader: Announce | None) -> None:
        if leader:
            evaluator, length = self._evaluator, self._job.problem.length(leader.prompt)
            self._history.append(
                Milestone(
                    tokens=evaluator.usage.tokens,
                    calls=evaluator.usage.calls,
                    seconds=evaluator.seconds,
                    score=leader.score,
                    length=length,
                )
            )
            if not (self._earlier or self._warm):  # It must first beat the earlier winner.
                self._save(leader.prompt)
        self._show()

    def _show(self, share: float | None = None) -> None:
        last = self._history[-1] if self._history else None
        self._callback.update(
            Status(
                self._stage,
                self._evaluator.share if share is None else share,
                self._evaluator.candidates,
                last.score if last else None,
                last.length if last else self._job.problem.length(self._job.start),
            )
        )
