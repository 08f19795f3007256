"""What `compare` found: its JSON output."""

from pydantic import BaseModel

from promptshear.config.settings import Answer
from promptshear.results.result import CallTokens, Comparison, Measured, Spent


class ChangedRow(BaseModel):
    """`before` is under the baseline. An answer is None where the reply stated none."""

    row: int  # As numbered in its file.
    inputs: dict[str, str]
    expected: str | None
    before: str | None
    after: str | None
    score_before: float
    score_after: float


class Variant(Measured):
    """One prompt on one model, scored on the rows that all share."""

    name: str
    model: str
    precision: str
    system: str | None
    prompt: str | None
    answer: Answer
    tokens: CallTokens  # The mean for a row, whether its answer was stored or new.
    usd_per_thousand_rows: float | None  # Without any discount for cached prompts.
    spent: Spent  # In this call. Stored answers cost nothing.
    change: Comparison | None  # None for the baseline.
    failed: bool  # Whether it fails the gate.
    changed_rows: list[ChangedRow]  # The largest loss first.
    predictions: list[str | None]
    scores: list[float]

    @property
    def worse_rows(self) -> int:
        return sum(row.score_after < row.score_before for row in self.changed_rows)

    @property
    def better_rows(self) -> int:
        return sum(row.score_after > row.score_before for row in self.changed_rows)


class CompareResult(BaseModel):
    metric: str
    passed: bool  # Always true without a gate.
    fail_if_worse: float | None  # In points.
    variants: list[Variant]  # The baseline first.
    row_numbers: list[int]  # Those that `predictions` and `scores` are of.
    cache: str  # The folder that holds the answers.
    notes: list[str]

    @property
    def gate(self) -> str:
        """The gate's decision in a sentence. Empty if there was none."""
        if self.fail_if_worse is None:
            return ""
        drop = f"fell by more than {self.fail_if_worse:g} points with an interval that excludes 0"
        failed = "; ".join(variant.name for variant in self.variants if variant.failed)
        return f"Failed: {failed} {drop}." if failed else f"Passed: nothing {drop}."

    @property
    def spending(self) -> str:
        spent = [variant.spent for variant in self.variants]
        usd = [own.usd for own in spent if own.usd is not None]
        money = f" and {sum(usd):.4g} USD" if usd else ""
        return f"Spent {sum(own.tokens for own in spent):,} tokens{money}."
