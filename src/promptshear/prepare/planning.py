"""Size a budget to the job, and share it out between the stages of a run."""

import math
from dataclasses import dataclass
from functools import cached_property

from promptshear.config.budget import Budget, Cost
from promptshear.config.callback import Callback
from promptshear.errors import UsageError
from promptshear.models.base import Usage
from promptshear.prepare.job import GROWTH, GROWTH_WORDS, Workbench
from promptshear.results.result import Estimate
from promptshear.search.registry import METHODS

_USUAL_ROWS = 200  # A "pass" scores one prompt on this many rows, or on all if fewer.
_LOCAL_PASSES = 50
_SERVER_PASSES = 30
_LEAST_TOKENS = 60_000
_MOST_MINUTES = 3.5
_MOST_VALIDATION_ROWS = 500
_VALIDATION_SHARE = 1 / 8  # Of the budget, for one prompt on the validation rows.
_READOUT_PASSES = 2.2
_MOST_READOUT_SHARE = 0.25
_MOST_SELECTION_SHARE = 0.45
_ESTIMATE_MARGIN = 1.25  # A server's tokens are counted without its tokenizer.


@dataclass(frozen=True)
class Stages:
    """The share of the budget that may be spent by the end of each stage."""

    search: float
    selection: float
    readout: float
    validation_rows: int


@dataclass(frozen=True)
class Planner:
    bench: Workbench

    def budget(self, given: str | None, callback: Callback) -> Budget:
        """Checked, announced and, where it could cost money unasked, confirmed."""
        budget = self._chosen(given)
        self._check_covers_test(budget)
        billed = ", final test included" if self.pays_for_test(budget) else ""
        callback.note(f"Budget: {budget}{billed}.")
        remote = [server.host for server in self.bench.servers if not server.is_local]
        question = f"Send rows to {', '.join(remote)} and spend up to {budget}?"
        if remote and given is None and not callback.confirm(question):
            raise UsageError(
                f"{remote[0]} is not on this machine and may charge. Say what to spend, such as "
                f"--budget {budget.amount:.0f}-tokens; --dry-run estimates it."
            )
        return budget

    def after_probe(self, budget: Budget, given: str | None, callback: Callback) -> Budget:
        """A probe can find calls far dearer than assumed, as when a model reasons first."""
        try:
            self._check_covers_test(budget)
        except UsageError:
            return self.budget(given, callback)
        return budget

    def estimate(self, given: str | None) -> Estimate:
        bench, budget = self.bench, self._chosen(given)
        self._check_covers_test(budget)
        rate = bench.target.search.info.tokens_per_minute
        tokens = {
            "tokens": budget.amount,
            "usd": budget.amount / (self.usd_per_token or math.nan),
            "seconds": budget.amount / 60 * (rate or math.nan),
            "candidates": (budget.amount + 1) * self.one_pass.tokens,
        }[budget.unit]
        if not self.pays_for_test(budget):
            tokens += self._test.tokens
        known = math.isfinite(tokens)
        priced = any(server.prices for server in bench.servers)
        return Estimate(
            budget=str(budget),
            calls=round(tokens / bench.problem.row_tokens) if known else None,
            tokens=round(tokens) if known else None,
            usd=tokens * self.usd_per_token if known and priced else None,
            minutes=tokens / rate if rate else None,
            start=bench.start.text,
            length=bench.problem.length(bench.start),
            split=bench.spec.split,
        )

    def stages(self, budget: Budget, tokens: float) -> Stages:
        """`tokens` is what the whole budget will buy."""
        spec, row_tokens = self.bench.spec, self.bench.problem.row_tokens
        test = self._share(budget, self._test) if self.pays_for_test(budget) else 0.0
        tokens = max(1.0, tokens * (1 - test))
        affordable = max(_VALIDATION_SHARE * tokens / row_tokens, 2 * len(spec.record.classes), 10)
        rows = int(min(len(spec.validation or spec.search), _MOST_VALIDATION_ROWS, affordable))
        if budget.unit == "candidates":
            return Stages(1.0, 1.0, 1.0, rows)
        one = rows * row_tokens / tokens
        # On the search's own rows, much of what selection asks has been answered already.
        method = METHODS[spec.settings.method]
        selection = max(method.selection_share, (4 if spec.validation else 1) * one)
        selection = min(selection, _MOST_SELECTION_SHARE)
        readout = min(_READOUT_PASSES * one, _MOST_READOUT_SHARE) if self.bench.has_readout else 0.0
        ends = [(1 - test) * (1 - later) for later in (selection + readout, readout, 0)]
        return Stages(ends[0], ends[1], ends[2], rows)

    def pays_for_test(self, budget: Budget) -> bool:
        return self.bench.test_is_billed and budget.unit in ("tokens", "usd")

    @cached_property
    def one_pass(self) -> Usage:
        spec = self.bench.spec
        rows = [spec.table[row] for row in spec.search[:_USUAL_ROWS]]
        return self.bench.cost(self.bench.start, rows)

    @property
    def usd_per_token(self) -> float:
        return self.one_pass.usd / max(1, self.one_pass.tokens)

    @cached_property
    def _test(self) -> Usage:
        """The start, and a best and a tuned prompt that have grown as far as they may."""
        bench = self.bench
        start = bench.cost(bench.start, bench.spec.test)
        others = 2 if bench.has_readout else 1
        growth = (GROWTH - 1) * start.tokens + 2 * GROWTH_WORDS * start.calls
        tokens = _ESTIMATE_MARGIN * (start.tokens + others * (start.tokens + growth))
        return Usage(round(tokens), usd=tokens * start.usd / max(1, start.tokens))

    def _chosen(self, given: str | None) -> Budget:
        if given is None:
            return self._default()
        budget, servers = Budget.parse(given), self.bench.servers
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
        if rate := self.bench.target.search.info.tokens_per_minute:
            tokens = min(_LOCAL_PASSES * self.one_pass.tokens, _MOST_MINUTES * rate)
        else:
            tokens = _SERVER_PASSES * self.one_pass.tokens + self._test.tokens
        tokens = max(tokens, _LEAST_TOKENS) + self.bench.probing_limit().tokens
        return Budget(amount=round(tokens, -3), unit="tokens")

    def _check_covers_test(self, budget: Budget) -> None:
        probed = self.bench.spec.probing
        needed = probed if probed.calls else self.bench.probing_limit()
        if self.pays_for_test(budget):
            needed += self._test
        if budget.unit in ("tokens", "usd") and (share := self._share(budget, needed)) > 1:
            least = Budget(amount=float(f"{1.1 * share * budget.amount:.2g}"), unit=budget.unit)
            raise UsageError(
                f"A budget of {budget} cannot pay for probing the server and for the final test, "
                f"which may take {least}. Raise it, or give fewer rows with --test."
            )

    @staticmethod
    def _share(budget: Budget, usage: Usage) -> float:
        return budget.share(Cost(tokens=usage.tokens, usd=usage.usd))
