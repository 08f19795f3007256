"""The one loop: search, select, fit a readout and test, within one budget."""

import json
import math
from collections.abc import Sequence
from contextlib import suppress

from promptshear.config.budget import Budget
from promptshear.config.callback import Callback, Status
from promptshear.data.split import input_key
from promptshear.loop.driver import Driver
from promptshear.loop.evaluator import Evaluator
from promptshear.loop.holdout import test, testable
from promptshear.loop.selection import choose, on_more_rows, score_finalists
from promptshear.loop.summary import Findings, assemble, outcomes_by_row
from promptshear.prepare.job import Workbench
from promptshear.prepare.planning import Planner
from promptshear.prompts.template import Prompt
from promptshear.results.result import Milestone, Result
from promptshear.search.readout_search import tune
from promptshear.search.requests import Announce, BudgetSpent
from promptshear.storage import folder as files
from promptshear.storage.store import Store

_PACING_BATCHES = (1, 2, 4, 8, 16, 32)
_PACING_SHARE = 0.04
_UNLIMITED = Budget(amount=math.inf, unit="tokens")


class Phase:
    """The spending of one budget. A run gets another phase each time that it is extended."""

    def __init__(
        self,
        store: Store,
        bench: Workbench,
        budget: Budget,
        earlier: list[Result],
        callback: Callback,
    ) -> None:
        self._store = store
        self._bench = bench
        self._earlier = earlier
        self._watcher = callback
        self._planner = Planner(bench)
        self._winners = [result.best.template for result in reversed(earlier)]
        self._evaluator = Evaluator(store, bench.models(), budget, len(earlier))
        if not earlier:
            self._evaluator.charge(bench.spec.probing)
            files.write_prompt(store.folder, bench.start.text)
            if budget.unit == "seconds" and bench.target.server:
                with suppress(BudgetSpent):
                    self._find_pace()
        elif bench.target.server:
            self._evaluator.set_pace(earlier[-1].spent.tokens, earlier[-1].spent.seconds)
        tokens = self._evaluator.allowance(self._planner.usd_per_token).tokens
        self._stages = self._planner.stages(budget, tokens)
        self._method = bench.method(self._winners, self._stages.validation_rows)
        self._problem = self._method.problem
        self._driver = Driver(
            self._problem, self._evaluator, self._planner.usd_per_token, self._on_step
        )
        self._driver.seen.update(json.loads(store.document("seen") or "[]"))
        self._stage = "Searching"
        self._history: list[Milestone] = []

    def run(self) -> Result:
        driver, method, task, stages = self._driver, self._method, self._bench.task, self._stages

        self._begin("Searching", stages.search)
        with suppress(BudgetSpent):
            driver.drive(method.search())

        self._begin("Selecting", stages.selection)
        finalists = [*self._winners, *method.finalists()]
        spec = self._bench.spec
        rows = self._unquoted(spec.validation or spec.search, finalists)[: stages.validation_rows]
        outcomes = driver.drive(score_finalists(self._problem, finalists, rows))
        scores = {prompt: task.score(own) for prompt, own in outcomes.items()}
        tolerance = spec.settings.tolerance
        wider = {} if spec.validation else method.wider_scores()
        best = choose(
            self._problem,
            on_more_rows(self._problem, scores, wider),
            method.default_tolerance if tolerance is None else tolerance,
        )
        files.write_prompt(self._store.folder, best.text)

        tuned = None
        if self._bench.has_readout:
            self._begin("Fitting a readout", stages.readout)
            prompts = [best, *method.readout_finalists(best)]
            prompts += [r.tuned.template for r in self._earlier[-1:] if r.tuned]
            fitting = self._unquoted([*spec.search, *spec.validation], prompts)
            tuned = driver.drive(tune(self._problem, prompts, fitting, outcomes.get(best)))
        return self._conclude(Findings(best, tuned, scores, self._history, method.notes))

    def _find_pace(self) -> None:
        """Time ever larger batches of the start's rows, which the search needs anyway."""
        bench, evaluator = self._bench, self._evaluator
        for size in _PACING_BATCHES:
            rows = [bench.spec.table[row] for row in bench.spec.search[size - 1 : 2 * size - 1]]
            # The first call alone says little: it fills the server's cache.
            if not rows or (size > 2 and evaluator.share > _PACING_SHARE):
                return
            evaluator.set_pace(0, 0)
            bench.task.measure([bench.start], rows, evaluator.ask)

    def _conclude(self, findings: Findings) -> Result:
        bench, evaluator = testable(self._bench, findings), self._evaluator
        phase = len(self._earlier)
        self._begin("Testing", 1 + evaluator.budget.top_up / evaluator.budget.amount)
        evaluator.retries_refusals = True
        final = bench.models(final=True)
        for model in bench.models().values():
            if model not in final.values():
                model.release()
        if self._planner.pays_for_test(evaluator.budget):
            tester, evaluator.models = evaluator, final
        else:
            tester = Evaluator(self._store, final, _UNLIMITED, -1 - phase)
        tested = test(bench, findings, tester, self._show)
        usage = evaluator.usage
        if tester is not evaluator and bench.test_is_billed:
            usage += tester.usage
        result = assemble(bench, findings, tested, evaluator, usage, self._earlier)
        result = result.model_copy(update={"folder": self._store.folder})
        self._store.save_documents(
            {
                f"result {phase}": result.model_dump_json(),
                "test": outcomes_by_row(bench, tested).model_dump_json(),
                "seen": json.dumps(sorted(self._driver.seen)),
            }
        )
        return result

    def _unquoted(self, rows: Sequence[int], prompts: Sequence[Prompt]) -> list[int]:
        table, inputs = self._problem.table, self._problem.inputs
        shown = {input_key(table[row], inputs) for p in prompts for row in p.demonstrations}
        return [row for row in rows if input_key(table[row], inputs) not in shown]

    def _begin(self, stage: str, ceiling: float) -> None:
        self._stage, self._evaluator.ceiling = stage, ceiling
        self._show()

    def _on_step(self, leader: Announce | None) -> None:
        if leader:
            evaluator, length = self._evaluator, self._problem.length(leader.prompt)
            self._history.append(
                Milestone(
                    tokens=evaluator.usage.tokens,
                    seconds=evaluator.seconds,
                    score=leader.score,
                    length=length,
                )
            )
            if not self._earlier:  # An extension must first beat the earlier winner.
                files.write_prompt(self._store.folder, leader.prompt.text)
        self._show()

    def _show(self, share: float | None = None) -> None:
        last = self._history[-1] if self._history else None
        self._watcher.update(
            Status(
                self._stage,
                self._evaluator.share if share is None else share,
                self._evaluator.candidates,
                last.score if last else None,
                last.length if last else self._problem.length(self._problem.start),
            )
        )
