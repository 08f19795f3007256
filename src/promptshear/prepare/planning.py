"""Size a budget to the job, and share it out between the stages of a run."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import cast

from promptshear.config.budget import Budget, Cost
from promptshear.config.callback import Callback
from promptshear.errors import UsageError
from promptshear.models.base import ReadFeatures, Usage
from promptshear.prepare.answer_mode import is_from_paper
from promptshear.prepare.job import Job
from promptshear.prepare.probing import probing_limit
from promptshear.results.result import Estimate
from promptshear.search.registry import METHODS
from promptshear.search.shrink.method import Shrink

_USUAL_ROWS = 200  # A "pass" scores one prompt on this many rows, or on all if fewer.
_USUAL_TEST_ROWS = 300
_LOCAL_PASSES = 50
_SERVER_PASSES = 30
_LEAST_TOKENS = 60_000
# On a machine of the usual speed, without loading. Classes read from replies stop gaining sooner.
_MOST_MINUTES = {"ranked": 3.6, "reply": 2.2}
_LEAST_TIME_SHARE = 0.42  # For the search, however long the test is.
_TEST_SLOWDOWN = 1.4  # Answers in doubt are scored again in float32.
_MOST_VALIDATION_ROWS = 500
# Of the budget, for one prompt on the validation rows. Evening out replies takes many rounds.
_VALIDATION_SHARE = {"ranked": 1 / 8, "reply": 1 / 12}
_READOUT_PASSES = {"ranked": 2.2, "reply": 1.5}  # Ranked runs also try other endings.
_MOST_READOUT_SHARE = 0.25
_MOST_FITTING_SHARE = 0.4  # A local readout gains so much from each row that it may take more.
_FITTING_MARGIN = 1.15
_MOST_SELECTION_SHARE = 0.45
_LEAST_SEARCH_SHARE = 0.3
# A server's test is paid for out of the budget, so a prompt may grow only so far.
_GROWTH, _GROWTH_WORDS = 0.25, 10
_DEMONSTRATION_WORDS = 800  # Or, to make room for demonstrations, by this much...
_GROWN_TEST_SHARE = 0.3  # ...if the test then takes no more than this share of the budget.
_TOKENS_PER_WORD = 2
_RULE_TOKENS = 40  # Selection must afford finalists that have gained rules.
_ESTIMATE_MARGIN = 1.25  # A server's tokens are counted without its tokenizer.


@dataclass(frozen=True)
class Stages:
    """The share of the budget that may be spent by the end of each stage."""

    search: float
    selection: float
    readout: float
    validation_rows: int
    growth: int | None = None  # On a server, how many words a prompt may gain.


@dataclass(frozen=True)
class Planner:
    job: Job

    def budget(self, given: str | None, callback: Callback) -> Budget:
        """Checked, announced and, where it could cost money unasked, confirmed."""
        budget = self._chosen(given)
        self._check_covers_test(budget)
        billed = ", final test included" if self.pays_for_test(budget) else ""
        callback.note(f"Budget: {budget}{billed}.")
        remote = [server.host for server in self.job.servers if not server.is_local]
        question = f"Send rows to {', '.join(remote)} and spend up to {budget}?"
        if remote and given is None and not callback.confirm(question):
            raise UsageError(
                f"{remote[0]} is not on this machine and may charge. Say what to spend, such as "
                f"--budget {budget.amount:.0f}-tokens; --dry-run estimates it."
            )
        return budget

    def after_probe(self, budget: Budget, given: str | None, callback: Callback) -> Budget:
        """A probe can find calls far more expensive than assumed, as when a model reasons first."""
        try:
            self._check_covers_test(budget)
        except UsageError:
            return self.budget(given, callback)
        return budget

    def estimate(self, given: str | None) -> Estimate:
        job, budget = self.job, self._chosen(given)
        self._check_covers_test(budget)
        rate = job.target.search.info.tokens_per_minute
        tokens = {
            "tokens": budget.amount,
            "usd": budget.amount / (self.usd_per_token or math.nan),
            "seconds": budget.amount / 60 * (rate or math.nan),
            "candidates": (budget.amount + 1) * self.one_pass.tokens,
        }[budget.unit]
        if not self.pays_for_test(budget):
            tokens += self._test().tokens
        known = math.isfinite(tokens)
        priced = any(server.prices for server in job.servers)
        return Estimate(
            budget=str(budget),
            calls=round(tokens / job.problem.costs.row_tokens) if known else None,
            tokens=round(tokens) if known else None,
            usd=tokens * self.usd_per_token if known and priced else None,
            minutes=tokens / rate if rate else None,
            start=job.task.layout.saved(job.start),
            length=job.problem.length(job.start),
            split=job.spec.rows.counts,
        )

    def stages(self, budget: Budget, tokens: float) -> Stages:
        """`tokens` is what the whole budget will buy."""
        spec, row_tokens = self.job.spec, self.job.problem.costs.row_tokens
        if self.job.problem.limits.has_rewriter and not is_from_paper(spec.settings):
            row_tokens += _RULE_TOKENS * self.job.target.search.info.billed
        growth = self._growth(tokens if self.pays_for_test(budget) else math.inf)
        test = self._share(budget, self._test(growth)) if self.pays_for_test(budget) else 0.0
        tokens = max(1.0, tokens * (1 - test))
        share = _VALIDATION_SHARE[self._answer]
        affordable = max(share * tokens / row_tokens, 2 * len(spec.record.classes), 10)
        rows = int(
            min(len(spec.rows.validation or spec.rows.search), _MOST_VALIDATION_ROWS, affordable)
        )
        if budget.unit == "candidates":
            return Stages(1.0, 1.0, 1.0, rows, growth)
        one = rows * row_tokens / tokens
        # On the search's own rows, much of what selection asks has been answered already.
        method = METHODS[spec.settings.method]
        selection = max(method.selection_share, (4 if spec.rows.validation else 0.4) * one)
        selection = min(selection, _MOST_SELECTION_SHARE)
        passes = _READOUT_PASSES[spec.record.answer]
        readout = (
            min(passes * one * max(_VALIDATION_SHARE.values()) / share, _MOST_READOUT_SHARE)
            if self.job.problem.has_readout
            else 0.0
        )
        if self.job.problem.has_readout and self.job.problem.can_ask(ReadFeatures):
            fitted = min(len(spec.rows.search) + len(spec.rows.validation), _USUAL_ROWS)
            needed = _FITTING_MARGIN * fitted * row_tokens / tokens
            readout = max(
                readout, min(needed, _MOST_FITTING_SHARE, 1 - _LEAST_SEARCH_SHARE - selection)
            )
        ends = [(1 - test) * (1 - later) for later in (selection + readout, readout, 0)]
        return Stages(ends[0], ends[1], ends[2], rows, growth)

    def pays_for_test(self, budget: Budget) -> bool:
        return self.job.test_is_billed and budget.unit in ("tokens", "usd")

    @cached_property
    def one_pass(self) -> Usage:
        return self.job.cost(self.job.start, self.job.search_rows(_USUAL_ROWS))

    @property
    def usd_per_token(self) -> float:
        return self.one_pass.usd / max(1, self.one_pass.tokens)

    @property
    def _answer(self) -> str:
        """Generation is planned for as ranking is."""
        record = self.job.spec.record
        return record.answer if record.classes else "ranked"

    def _test(self, growth: int | None = None) -> Usage:
        """The start, and a best and a tuned prompt that have grown as far as they may."""
        start, others = self._start_on_test, 1 + self.job.problem.has_readout
        added = _TOKENS_PER_WORD * (growth or self._least_growth) * start.calls
        tokens = _ESTIMATE_MARGIN * (start.tokens + others * (start.tokens + added))
        return Usage(round(tokens), usd=tokens * start.usd / max(1, start.tokens))

    @cached_property
    def _start_on_test(self) -> Usage:
        return self.job.cost(self.job.start, self.job.spec.rows.test)

    @property
    def _least_growth(self) -> int:
        return round(_GROWTH * self.job.problem.length(self.job.start)) + _GROWTH_WORDS

    def _growth(self, tokens: float) -> int | None:
        job, least = self.job, self._least_growth
        if not job.target.server:
            return None
        limits = job.problem.limits
        if not (limits.may_demonstrate or limits.has_rewriter) or is_from_paper(job.spec.settings):
            return least
        per_word = max(1, self._test(least + 1).tokens - self._test(least).tokens)
        spare = (_GROWN_TEST_SHARE * tokens - self._test(least).tokens) / per_word
        return least + int(min(max(spare, 0), _DEMONSTRATION_WORDS))

    def _chosen(self, given: str | None) -> Budget:
        if given is None:
            return self._default()
        budget, servers = Budget.parse(given), self.job.servers
        if budget.unit == "usd" and not (servers and all(server.prices for server in servers)):
            raise UsageError(
                "A budget in money needs a server, and prices for every server: add --price "
                "input=…,output=… (USD per million tokens), and --rewriter-price or --judge-price."
            )
        if budget.unit == "usd" and not any(
            server.prices and server.prices.input + server.prices.output for server in servers
        ):
            raise UsageError("At a price of zero, money caps nothing. Give a --budget in tokens.")
        return budget

    def _default(self) -> Budget:
        if self.job.spec.settings.method == "shrink":
            tokens = cast(Shrink, self.job.method()).usual_tokens() + 4 * self._test().tokens
        elif rate := self.job.target.search.info.tokens_per_minute:
            # Only the number of test rows counts, so their text steers nothing.
            passes = (2 + self.job.problem.has_readout) * min(
                len(self.job.spec.rows.test), _USUAL_TEST_ROWS
            )
            test = _TEST_SLOWDOWN * passes * self.job.problem.costs.row_tokens
            whole = _MOST_MINUTES[self._answer] * rate
            most = max(whole - test, _LEAST_TIME_SHARE * whole)
            tokens = min(_LOCAL_PASSES * self.one_pass.tokens, most)
        else:
            tokens = _SERVER_PASSES * self.one_pass.tokens + self._test().tokens
        tokens = max(tokens, _LEAST_TOKENS) + probing_limit(self.job).tokens
        return Budget(amount=round(tokens, -3), unit="tokens")

    def _check_covers_test(self, budget: Budget) -> None:
        probed = self.job.spec.probing
        needed = probed if probed.calls else probing_limit(self.job)
        if self.pays_for_test(budget):
            needed += self._test()
        if budget.unit in ("tokens", "usd") and (share := self._share(budget, needed)) > 1:
            least = Budget(amount=float(f"{1.1 * share * budget.amount:.2g}"), unit=budget.unit)
            raise UsageError(
                f"A budget of {budget} cannot pay for probing the server and for the final test, "
                f"which may take {least}. Raise it, or give fewer rows with --test."
            )

    @staticmethod
    def _share(budget: Budget, usage: Usage) -> float:
        return budget.share(Cost(tokens=usage.tokens, usd=usage.usd))
