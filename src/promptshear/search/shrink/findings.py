"""What was found out about each passage. These are stored in `result.json`."""

from typing import Literal

from pydantic import BaseModel

Status = Literal["needed", "removed", "reworded", "ignored", "protected", "untested"]
Outcome = Literal["same", "changed", "unclear"]


class Trial(BaseModel):
    """One input, behind the original prompt and behind an edited one."""

    input: str
    model_written: bool
    outcome: Outcome
    before: str  # The original's reply.
    after: str | None = None  # None where likelihood alone settled it.
    nats: float | None = None  # The log-likelihood that the original's reply lost.


class Obedience(BaseModel):
    """A rule's count: of its inputs, those on which only one of the prompts obeyed it."""

    inputs: int
    lost: int  # Only the original did.
    gained: int
    doubtful: bool  # It fell short, though by no more than chance may explain.


class Finding(BaseModel):
    text: str
    section: str
    status: Status
    reason: str
    reworded: str | None = None
    trials: list[Trial] = []
    obedience: Obedience | None = None
