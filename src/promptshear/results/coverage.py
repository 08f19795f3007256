"""What `shrink` adds to a result: the fate of each passage, and what the cuts save."""

from collections import Counter
from typing import get_args

from pydantic import BaseModel

from promptshear.messages import counted
from promptshear.search.shrink.findings import Finding, Status, Trial

NAMES: dict[Status, str] = {
    "needed": "needed",
    "removed": "removed",
    "reworded": "reworded",
    "ignored": "not followed",
    "protected": "protected",
    "untested": "kept untested",
}


class Saving(BaseModel):
    """Per 1,000 calls. Sums of money need a server whose prices are known."""

    input_tokens: float
    usd: float | None
    usd_cached: float | None  # With the provider's cache. Negative if the prompt falls out of it.
    calls_to_repay: int | None  # This run's cost: in money if that is known, or else in tokens.
    calls_to_repay_cached: int | None

    def __str__(self) -> str:
        text = f"1,000 calls save {self.input_tokens:,.0f} input tokens"
        if self.usd is not None:
            text += f" and {self.usd:.3g} USD, or {self.usd_cached:.3g} with the provider's cache"
        if self.calls_to_repay is not None:
            text += f". The run is repaid after {counted(self.calls_to_repay, 'call')}"
            if self.calls_to_repay_cached is not None:
                text += f", or {self.calls_to_repay_cached:,} with the cache"
        return text + "."


class Coverage(BaseModel):
    passages: list[Finding]
    held_out: list[Trial]  # Unseen rows of the log, and freshly written inputs.
    saving: Saving

    @property
    def tally(self) -> str:
        counts = Counter(own.status for own in self.passages)
        return ", ".join(f"{counts[s]:,} {NAMES[s]}" for s in get_args(Status) if counts[s])

    def with_status(self, *statuses: Status) -> list[Finding]:
        return [own for own in self.passages if own.status in statuses]
