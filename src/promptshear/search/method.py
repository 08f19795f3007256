"""The base of every search method."""

import random
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from pydantic import BaseModel, ConfigDict

from promptshear.prompts.template import Prompt
from promptshear.search.problem import Problem
from promptshear.search.requests import Steps
from promptshear.tasks.base import Outcomes


class MethodSettings(BaseModel):
    """A method's own settings, which `--set name=value` changes."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Effect(NamedTuple):
    """What a rule does to the rows on which the prompt was scored with it and without."""

    fixed: tuple[int, ...]
    broke: tuple[int, ...]
    replaces: str = ""  # The sentence of the start that it corrects.


class Method(ABC):
    """A method must be deterministic given `rng` and the answers: a run resumes by replaying it."""

    from_paper: ClassVar[bool] = False  # By default it ranks the labels of a few-shot prompt.
    Settings: ClassVar[type[MethodSettings]] = MethodSettings
    selection_share: ClassVar[float] = 0.15  # Of the budget, kept for scoring the finalists.
    default_tolerance: ClassVar[float] = 0.0  # Points given up for a shorter finalist.

    def __init__(self, problem: Problem, settings: MethodSettings, rng: random.Random) -> None:
        self.problem = problem
        self.settings = settings
        self.rng = rng
        self.notes: list[str] = []  # Shown with the result.
        self.rules: dict[str, Effect] = {}  # The sentences that it has added to any prompt.

    def check(self) -> None:  # noqa: B027
        """Raise `UsageError` if the method cannot run on this problem. Nothing is spent yet."""

    @abstractmethod
    def search(self) -> Steps[None]:
        """Yield requests. The budget may end the search at any of them."""

    @abstractmethod
    def finalists(self) -> list[Prompt]:
        """The most promising prompts so far, best first."""

    def scored_rows(self) -> Sequence[int]:
        """The rows to choose a winner on, if none is set apart. Those already scored cost least."""
        return self.problem.rows

    def search_outcomes(self, prompt: Prompt) -> Outcomes | None:
        """A finalist's outcomes on `scored_rows`, if the method has kept them."""
        return None

    def wider_scores(self) -> dict[Prompt, float]:
        """The finalists' scores on more rows than selection can afford for the start, if known."""
        return {}

    def readout_finalists(self, winner: Prompt) -> list[Prompt]:
        """Prompts to fit a readout to, besides the winner."""
        return []
