"""All that a method can ask of the run. It yields a request and is sent the answer."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any, NamedTuple

from promptshear.models.base import Floats, Query, Signal
from promptshear.prompts.template import Prompt
from promptshear.tasks.base import Role, Task


@dataclass(frozen=True)
class Score:
    """Answered by one `Outcomes` per prompt.

    With `partial`, a budget that cannot pay for every prompt answers for the first few. `task`
    replaces the run's own, to read the same rows another way.
    """

    prompts: Sequence[Prompt]
    rows: Sequence[int]
    partial: bool = False
    task: Task | None = None


@dataclass(frozen=True)
class RankEdits:
    """Answered by what each character of `prompt.bare` adds to the weighted label scores."""

    prompt: Prompt
    rows: Sequence[int]
    weights: Floats  # Rows by labels.
    signal: Signal = "mask"


@dataclass(frozen=True)
class FindWords:
    """Answered by the `count` single-token words that the model most expects as the answer."""

    prompts: Sequence[Prompt]
    rows: Sequence[int]
    count: int


@dataclass(frozen=True)
class ReadStates:
    """Answered by the last token's states for each prompt and row: cases by layers by width."""

    cases: Sequence[tuple[Prompt, int]]


@dataclass(frozen=True)
class Rewrite:
    """Answered by one `Reply` from the rewriter per message, each sampled afresh."""

    messages: Sequence[str]
    seeds: Sequence[int]
    max_tokens: int
    temperature: float
    prefill: str = ""
    stop: tuple[str, ...] = ()


@dataclass(frozen=True)
class Consult:
    """Answered by a model's own value for each query, which may be a `Refusal`.

    The target stands in for a rewriter that the run lacks. `prompts` count as candidates.
    """

    role: Role
    queries: Sequence[Query]
    prompts: Sequence[Prompt] = ()


@dataclass(frozen=True)
class Choose:
    """Answered by each label's probability as the judge's reply to each message.

    A server's reply gives its label 1. Where it states none, all get 0. The rewriter, or else the
    target, stands in for a judge that the run lacks.
    """

    messages: Sequence[str]
    labels: tuple[str, ...]
    instruction: str = ""
    examples: Sequence[tuple[str, str]] = ()  # Messages and their labels, shown as earlier turns.

    def turns(self, message: str, takes_system: bool) -> list[tuple[str, str]]:
        """Roles and texts."""
        texts = [*(text for example in self.examples for text in example), message]
        if self.instruction and not takes_system:
            texts[0] = f"{self.instruction}\n\n{texts[0]}"
        system = [("system", self.instruction)] if self.instruction and takes_system else []
        return [*system, *zip(cycle(("user", "assistant")), texts)]


@dataclass(frozen=True)
class Announce:
    """Tell the user of the best prompt so far, and its score as far as the method knows."""

    prompt: Prompt
    score: float


@dataclass(frozen=True)
class CheckBudget:
    """Answered by an `Allowance`."""


class Allowance(NamedTuple):
    """What is left for this stage, in whichever unit the budget is given. Infinite if uncapped."""

    tokens: float
    candidates: float


class BudgetSpent(Exception):
    """Raised at a request that the budget cannot pay for. A method need not catch it."""


Request = (
    Score | RankEdits | FindWords | ReadStates | Rewrite | Consult | Choose | Announce | CheckBudget
)
type Steps[Result] = Generator[Request, Any, Result]
