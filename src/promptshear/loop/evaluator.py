"""Answer queries within the budget: from the store where it can, else from the model."""

import hashlib
import math
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import cached_property
from typing import cast

from promptshear.config.budget import Budget, Cost
from promptshear.loop.rehearsal import Caching, Rehearsal
from promptshear.models.asking import checked, unrefused
from promptshear.models.base import Batch, Model, Query, TokenCount, Usage, Value
from promptshear.models.program import TOKENS_PER_CALL, ProgramModel
from promptshear.models.server.model import ServerModel
from promptshear.search.requests import Allowance, BudgetSpent
from promptshear.storage.answer_keys import answer_key
from promptshear.storage.store import Step, Store
from promptshear.tasks.base import Role

_SLOWER_THAN_EXPECTED = 1.15


class Evaluator:
    """One phase's spending. Steps that the journal holds are replayed at their recorded cost."""

    def __init__(
        self, store: Store, models: Mapping[Role, Model], budget: Budget, phase: int
    ) -> None:
        self.models = dict(models)
        self.budget = budget
        self.ceiling = 1.0  # The share of the budget that the present stage may reach.
        self.retries_refusals = False  # Only where a refusal ended the run, and so steered nothing.
        self.usage = Usage()
        self.seconds = 0.0
        self.candidates = 0
        self._store = store
        self._phase = phase
        self._number = 0
        self._clock = time.monotonic()
        self._rehearsals: dict[str, Rehearsal | None] = {}
        self._planned_pace = 0.0  # Seconds a token, at which the ceilings were set.
        self._timed: dict[Role, tuple[float, float]] = {}  # Tokens, and the seconds they took.

    @cached_property
    def _journal(self) -> list[Step]:
        return [step for step in self._store.steps() if step.phase == self._phase]

    @cached_property
    def _earlier_overrun(self) -> int:
        """So that a resumed run still knows of a server that ignores token limits."""
        return max((step.usage.overrun for step in self._store.steps()), default=0)

    @property
    def _reach(self) -> float:
        """The ceiling, moved so that later stages can run as far off plan as those so far."""
        spent = self.usage
        whole, unplanned = spent.tokens, spent.unplanned_tokens
        excess = unplanned / max(1, whole - unplanned)
        if self.budget.unit == "usd":
            excess = spent.unplanned_usd / max(1e-12, spent.usd - spent.unplanned_usd)
        if self._planned_pace:  # A model that is faster than planned needs less time kept back.
            excess += min(0.0, self._seconds_per_token("target") / self._planned_pace - 1)
        return self.ceiling - max(0.0, 1 - self.ceiling) * excess

    @property
    def share(self) -> float:
        return self._share_after(Usage(), 0)

    def allowance(self, usd_per_token: float) -> Allowance:
        left = max(0.0, (self._reach - self.share) * self.budget.amount)
        match self.budget.unit:
            case "candidates":
                return Allowance(math.inf, left)
            case "seconds":
                left /= self._seconds_per_token("target") or 1e-9
            case "usd":
                left /= usd_per_token or 1e-15
            case "calls":
                left *= TOKENS_PER_CALL
        return Allowance(left, math.inf)

    def charge(self, usage: Usage) -> None:
        """Count what was spent before the first step."""
        self.usage += usage

    def set_pace(self, tokens: float, seconds: float) -> None:
        """In place of the target's steps so far."""
        self._timed["target"] = tokens, seconds

    def follow_pace(self) -> None:
        """From now on, the time that a ceiling keeps back is worth the tokens that it is now."""
        if self.budget.unit == "seconds":
            self._planned_pace = self._seconds_per_token("target")

    def ask(self, role: Role, queries: Sequence[Query], keep_caches: bool = False) -> list[Value]:
        """Raises `RefusedError` if a server would not give one of the answers.

        `keep_caches` says that the next step reads the same rows.
        """
        model = self.models[role]
        keys = [answer_key(model.info.identity, query) for query in queries]
        step = self._next_step(hashlib.sha256(b"".join(keys)).digest())
        answers = self._store.answers(keys)
        missing = {key: q for key, q in zip(keys, queries, strict=True) if key not in answers}
        if isinstance(model, ProgramModel):
            model.recall(
                {q: answers[k] for k, q in zip(keys, queries, strict=True) if k in answers}
            )
        rehearsal, is_replayed = self._rehearsal(model), not missing
        if step.state == "started" or (step.state == "refused" and self.retries_refusals):
            if rehearsal and missing:
                rehearsal.catch_up()
            step = self._pay(role, missing, step, answers)
        self._clock = time.monotonic()
        self._number += 1
        self.usage += step.usage
        self.seconds += step.seconds
        tokens, seconds = self._timed.get(role, (0, 0))
        # Old steps fade, so that loading the model does not colour the rate for long.
        work = _planned_tokens(model, step.usage)
        self._timed[role] = 0.8 * tokens + work, 0.8 * seconds + step.seconds
        if step.state == "refused":
            raise BudgetSpent
        if not answers.keys() >= set(keys):
            raise self._store.damaged()
        if rehearsal and step.usage.tokens:
            by_age = dict(zip(self._store.serial_numbers(keys), queries, strict=True))
            rehearsal.follow(by_age, step.usage.tokens, is_replayed, keep_caches)
        return unrefused([answers[key] for key in keys])

    def token_counts(self, queries: Sequence[Query]) -> list[TokenCount]:
        """Of the target's stored answers. Where none was kept with one, an estimate."""
        model = self.models["target"]
        counts = self._store.token_counts(answer_key(model.info.identity, q) for q in queries)
        return [count or _estimated(model, q) for count, q in zip(counts, queries, strict=True)]

    def _rehearsal(self, model: Model) -> Rehearsal | None:
        """A budget in time cannot be repeated exactly anyway."""
        if model.info.identity not in self._rehearsals:
            is_needed = self.budget.unit != "seconds" and isinstance(model, Caching)
            own = Rehearsal(cast(Caching, model)) if is_needed else None
            self._rehearsals[model.info.identity] = own
        return self._rehearsals[model.info.identity]

    def _next_step(self, request: bytes) -> Step:
        fresh = Step(self._phase, self._number, request, "started", Usage(), 0.0)
        if self._number >= len(self._journal):
            return fresh
        if self._journal[self._number].request == request:
            return self._journal[self._number]
        # Another version wrote the rest of the journal. Its answers and its cost both stand.
        rest = self._journal[self._number :]
        del self._journal[self._number :]
        usage, seconds = sum((s.usage for s in rest), Usage()), sum(s.seconds for s in rest)
        self._store.fold_steps(step := fresh._replace(usage=usage, seconds=seconds))
        return step

    def _pay(
        self, role: Role, missing: dict[bytes, Query], step: Step, answers: dict[bytes, Value]
    ) -> Step:
        def timed(step: Step) -> Step:
            return step._replace(seconds=seconds_before + time.monotonic() - self._clock)

        seconds_before = step.seconds
        while missing:
            keys = list(missing)
            batch = self._affordable(role, list(missing.values()), timed(step))
            if batch is None:
                break
            with closing(checked(batch)) as deliveries:
                for values, usage, counts in deliveries:
                    arrived = {keys[index]: value for index, value in values.items()}
                    step = timed(step._replace(usage=step.usage + usage))
                    self._store.record(step, arrived, {keys[i]: n for i, n in counts.items()})
                    answers.update(arrived)
                    for key in arrived:
                        del missing[key]
                    if self.budget.unit == "seconds" and not self._fits(step.usage, step.seconds):
                        break
        step = timed(step._replace(state="refused" if missing else "answered"))
        self._store.record(step, {})
        return step

    def _affordable(self, role: Role, queries: list[Query], step: Step) -> Batch | None:
        """A batch for the first of the queries, or None if the budget will not stretch to all."""
        model = self.models[role]
        if isinstance(model, ServerModel):
            model.overrun = max(model.overrun, self._earlier_overrun)
        batch = model.prepare(queries)
        seconds = step.seconds + batch.expected.tokens * self._seconds_per_token(role)
        if not self._fits(step.usage + batch.expected, seconds):
            return None
        # A server's worst case is far above its usual one, so the last of a budget goes in slices.
        while not self._fits(step.usage + batch.limit, seconds):
            if len(queries) == 1 or not model.info.billed:
                return None
            queries = queries[: len(queries) // 2]
            batch = model.prepare(queries)
        return batch

    def _fits(self, usage: Usage, seconds: float) -> bool:
        return self.budget.unit == "candidates" or self._share_after(usage, seconds) <= self._reach

    def _share_after(self, usage: Usage, seconds: float) -> float:
        total = self.usage + usage
        return self.budget.share(
            Cost(total.tokens, self.candidates, self.seconds + seconds, total.usd, total.calls)
        )

    def _seconds_per_token(self, role: Role) -> float:
        tokens, seconds = self._timed.get(role, (0, 0))
        if tokens:
            return _SLOWER_THAN_EXPECTED * seconds / tokens
        rate = self.models[role].info.tokens_per_minute
        return 60 / rate if rate else 0.0


def _planned_tokens(model: Model, usage: Usage) -> int:
    """A program reports no tokens, but is planned for as if each call took very many."""
    return TOKENS_PER_CALL * usage.calls if isinstance(model, ProgramModel) else usage.tokens


def _estimated(model: Model, query: Query) -> TokenCount:
    usage = model.prepare([query]).expected
    return TokenCount(usage.tokens - usage.output_tokens, usage.output_tokens)
