"""A phase of `shrink`: cut what is proven needless, and check the result on held-out inputs."""

import math
from contextlib import suppress
from typing import cast

import numpy as np

from promptshear.config.callback import Status
from promptshear.data.schemas.chat import REPLY
from promptshear.errors import UsageError
from promptshear.loop.driver import Driver
from promptshear.loop.holdout import Tested, UnpaidTestError
from promptshear.loop.lessons import Lessons
from promptshear.loop.phase import Phase
from promptshear.loop.result_builder import Findings, assemble
from promptshear.messages import counted
from promptshear.prepare.shrinking import MOST_TEST_ROWS
from promptshear.prompts.units import shorten
from promptshear.results.coverage import Coverage, Saving
from promptshear.results.recommendation import Recommendation
from promptshear.results.result import CallTokens, Choice, Result, WrittenInput
from promptshear.search.requests import BudgetSpent
from promptshear.search.shrink.method import HeldOut, Shrink
from promptshear.search.shrink.triage import OUT_OF_BUDGET
from promptshear.tasks.base import Outcomes

_LEAST_ROWS, _MOST_LOCAL_ROWS = 2, 8  # Held out, and as many written inputs.
_HELD_OUT_SHARE = 0.25  # Of the budget.
# For that check and the count of rules together. Under a budget of time, both run to their end.
_MOST_SHARE, _LEAST_TIME_SHARE, _MOST_TIME_SHARE = 0.8, 0.15, 0.45
_WRITING_TOKENS, _JUDGING_TOKENS = 450, 200  # For one request, besides what it quotes.


class ShrinkPhase(Phase):
    def run(self) -> Result:
        job, evaluator = self._job, self._evaluator
        method = self._method = cast(Shrink, job.method())
        self._find_pace()
        rows, written, tokens, share = self._held_out_plan()
        driver = Driver(method.problem, evaluator, self._planner.usd_per_token, self._on_step)
        self._begin("Shrinking", 1 - share)
        with suppress(BudgetSpent):
            driver.drive(method.search())
        driver.seen.add(method.proof.prompt.source)

        # How long the check takes cannot be known, and a result without it is worth nothing.
        budget = evaluator.budget
        is_timed = budget.unit == "seconds"
        self._begin("Checking", math.inf if is_timed else 1 + budget.top_up / budget.amount)
        evaluator.retries_refusals = True
        try:
            held = driver.drive(method.hold_out(job.spec.rows.test[:rows], written, tokens))
        except BudgetSpent:
            raise UnpaidTestError(
                "The held-out check needs more than is left of the budget. Add to it with "
                "`promptshear resume RUN --budget AMOUNT`, in the same unit."
            ) from None
        best, tested = method.proof.prompt, self._tested(held)
        findings = Findings(best, None, {}, [], [], driver.refusals, Lessons([], None))
        result = assemble(
            job, findings, tested, evaluator, evaluator.usage, self._earlier, self._store.folder
        )
        counts = method.adherence.obedience
        passages = [
            own.model_copy(update={"obedience": counts.get(number)})
            for number, own in enumerate(method.proof.findings)
        ]
        coverage = Coverage(passages=passages, held_out=held.trials, saving=_saving(result))
        result = result.model_copy(
            update={
                **_recommended(result, held)._asdict(),
                "metric": "same behaviour",
                "coverage": coverage,
                "removed": [own.text for own in coverage.with_status("removed", "reworded")],
                "added": [own.reworded for own in coverage.with_status("reworded")],
                "notes": [*job.spec.notes, *self._notes(coverage)],
            }
        )
        by_row = tested.by_row().model_copy(update={"written": self._written(held)})
        self._store.save_documents(
            {
                f"result {len(self._earlier)}": result.model_dump_json(),
                "test": by_row.model_dump_json(),
            }
        )
        return result

    def _held_out_plan(self) -> tuple[int, int, float, float]:
        """The check's rows and written inputs, their tokens, and the budget's share to keep."""
        budget, is_local = self._evaluator.budget, self._method.proof.behaviour.is_local
        left = self._evaluator.allowance(self._planner.usd_per_token).tokens
        available = len(self._job.spec.rows.test)
        for size in range(_MOST_LOCAL_ROWS if is_local else MOST_TEST_ROWS, _LEAST_ROWS - 1, -1):
            rows, written = min(size, available), size
            tokens = self._held_out_tokens(rows, written)
            if tokens <= _HELD_OUT_SHARE * left:
                break
        share = (tokens + self._method.adherence_tokens) / max(left, 1)
        if budget.unit == "seconds":
            return rows, written, tokens, min(max(share, _LEAST_TIME_SHARE), _MOST_TIME_SHARE)
        if share > _MOST_SHARE:
            raise UsageError(
                f"A budget of {budget} cannot pay for the checks and a search. Give "
                f"at least {2 * share:.1f} times as much."
            )
        return rows, written, tokens, share * (1 - self._evaluator.share)

    def _held_out_tokens(self, rows: int, written: int) -> float:
        """Generously. A local model counts each reply at its longest, and each prompt's tokens."""
        job, proof = self._job, self._method.proof
        reply, model = proof.behaviour.reply_tokens, job.target.search
        inputs = [*map(proof.inputs.of_row, job.spec.rows.test[:rows]), proof.inputs.logged[0]]
        batch = model.prepare([proof.behaviour.query(job.start, own) for own in inputs])
        if proof.behaviour.is_local:
            return 4.5 * (batch.limit.tokens + written * (reply + 50)) + written * 150 + 500
        calls = 5 * batch.expected.tokens / len(inputs) + 2 * (_JUDGING_TOKENS + reply)
        return (rows + written + 1) * calls + written * _WRITING_TOKENS

    def _tested(self, held: HeldOut) -> Tested:
        job, proof = self._job, self._method.proof
        pairs = zip(held.inputs, held.replies["start"], strict=True)
        rows = [own.row | {REPLY: reply} for own, reply in pairs]
        split = job.spec.rows.model_copy(update={"test": rows, "test_groups": [*range(len(rows))]})
        tested = Tested(split)
        for name, prompt in {"start": job.start, "best": proof.prompt}.items():
            choice = cast(Choice, name)
            values, replies = np.array(held.agreed[name], float), held.replies[name]
            tested.outcomes[choice] = Outcomes(values, np.array(replies, object))
            queries = [proof.behaviour.query(prompt, own) for own in held.inputs]
            read, generated = np.mean(self._evaluator.token_counts(queries), axis=0)
            tested.tokens[choice] = CallTokens(input=read, output=generated)
        return tested

    def _written(self, held: HeldOut) -> list[WrittenInput]:
        """Each written input that the original answered, with that reply."""
        proof = self._method.proof
        passages = {
            own: proof.findings[n].text for n, inputs in proof.own.items() for own in inputs
        }
        answered = proof.behaviour.first_replies
        return [
            WrittenInput(row=own.row | {REPLY: reply.text}, passage=passages.get(own))
            for own, reply in answered.items()
            if own.is_written and reply.text
        ]

    def _notes(self, coverage: Coverage) -> list[str]:
        behaviour, notes = self._method.proof.behaviour, []
        if unreached := sum(own.reason == OUT_OF_BUDGET for own in coverage.passages):
            notes.append(
                f"The budget ended with {counted(unreached, 'passage')} untested. To go on: "
                "promptshear resume RUN --budget AMOUNT"
            )
        if cut := sum(not reply.finished for reply in behaviour.first_replies.values()):
            notes.append(
                f"The original's reply to {counted(cut, 'input')} was cut off, and only its first "
                f"{behaviour.reply_tokens} tokens were compared."
            )
        notes += [
            f"`best` missed a rule on {count.lost} of {count.inputs} inputs where the start obeyed "
            f"it, and did better on {count.gained}. That may be chance: {shorten(own.text, 80)}"
            for own in coverage.passages
            if (count := own.obedience) and count.doubtful
        ]
        flipped, inputs = self._method.adherence.flipped_fields
        if flipped:
            notes.append(
                f"Under `best`, a field differed on {flipped} of the {inputs} inputs on which the "
                "rules were counted. On each, the original had all but given that value itself."
            )
        return notes

    def _show(self, share: float | None = None) -> None:
        evaluator, length = self._evaluator, self._job.problem.length(self._method.proof.prompt)
        self._callback.update(
            Status(self._stage, evaluator.share, evaluator.candidates, None, length)
        )


def _recommended(result: Result, held: HeldOut) -> Recommendation:
    count = counted(len(held.inputs), "held-out input")
    if result.best.parts == result.start.parts:
        return Recommendation("start", True, "No passage was shown to be needless.")
    if not held.holds:
        where = f"{len(held.changed)} of {count}" if held.changed else count
        reason = f"On {where}, `best` was not shown to agree with the start as the start does."
        return Recommendation("start", True, reason)
    share = 1 - result.best.length / result.start.length
    return Recommendation(
        "best", True, f"`best` is {share:.0%} shorter, and behaved as the start does on {count}."
    )


def _saving(result: Result) -> Saving:
    def calls(cost: float | None, saved: float | None) -> int | None:
        return math.ceil(1000 * cost / saved) if cost and saved and saved > 0 else None

    assert result.start.tokens and result.best.tokens
    tokens = 1000 * (result.start.tokens.input - result.best.tokens.input)
    usd = cached = None
    if costs := result.cost_per_thousand_calls:
        usd = costs["start"].uncached - costs["best"].uncached
        cached = costs["start"].cached - costs["best"].cached
    spent = result.spent
    return Saving(
        input_tokens=tokens,
        usd=usd,
        usd_cached=cached,
        calls_to_repay=calls(spent.usd, usd) if usd else calls(spent.tokens, tokens),
        calls_to_repay_cached=calls(spent.usd, cached),
    )
