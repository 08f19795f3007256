"""What every metric offers: a score for each output. Its fields are its `--metric-option`s."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Annotated, ClassVar, NamedTuple

from pydantic import BaseModel, BeforeValidator, ConfigDict, StringConstraints

from promptshear.data.table import Row
from promptshear.errors import UsageError
from promptshear.messages import listed, quoted
from promptshear.models.base import Query
from promptshear.tasks.base import Ask, Role

Text = Annotated[str, StringConstraints(min_length=1)]
Texts = Annotated[
    tuple[Text, ...],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
]


class Case(NamedTuple):
    output: str
    row: Row
    source: str = ""  # The row's inputs.
    reference: str = ""  # Its label, if it has one.
    finished: bool = True

    def cell(self, column: str) -> str:
        if column not in self.row:
            raise UsageError(
                f"The metric reads the column {quoted(column)}, but the rows have "
                f"{listed(list(self.row))}. Add it, or correct --metric-option."
            )
        return self.row[column]


class Grade(NamedTuple):
    score: float
    feedback: str = ""


class Metric(BaseModel, ABC):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True
    )

    follows_reasoning: ClassVar[bool] = False  # Outputs work their way to the reference.

    @abstractmethod
    def scores(self, cases: Sequence[Case], ask: Ask) -> list[float]:
        """Higher is better. A failure raises: it is never a score of 0."""

    def grades(self, cases: Sequence[Case], ask: Ask) -> list[Grade]:
        """The scores, with feedback on those that fall short."""
        return [
            Grade(score, self.feedback(case) if score < 1 else "")
            for case, score in zip(cases, self.scores(cases, ask), strict=True)
        ]

    def feedback(self, case: Case) -> str:
        """A line for each fault. Lines that differ only in what they quote form a group."""
        return ""

    @property
    def needs_reference(self) -> bool:
        return False

    @property
    def is_blind(self) -> bool:
        """Whether it scores without the right answer, and so may pick the best of N samples."""
        return not self.needs_reference

    @property
    def scorers(self) -> dict[Role, str]:
        """The local models that it asks."""
        return {}

    def reads(self, column: str) -> bool:
        """Whether it needs this column, besides the inputs and the reference."""
        return False

    def canonical(self, text: str) -> str:
        """An output or a reference, as it is shown and predicted."""
        return text

    def load(self) -> None:
        """Raise `UsageError` now if it could never score."""

    def check(self, case: Case) -> None:
        """Raise `UsageError` if no output for this row could be scored."""

    def queries(self, case: Case) -> dict[Role, list[Query]]:
        """The most that scoring a case usually asks, for sizing a budget."""
        return {}

    def gist(self, output: str) -> object:
        """Samples with the same gist vote together."""
        return " ".join(output.casefold().split())


class Rule(Metric):
    """A metric that asks no model."""

    @abstractmethod
    def score(self, case: Case) -> float: ...

    def scores(self, cases: Sequence[Case], ask: Ask) -> list[float]:
        return [float(self.score(case)) for case in cases]
