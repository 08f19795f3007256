"""What the pieces of a prompt are worth, as it is kept with a run."""

from contextlib import closing
from typing import Literal

from pydantic import BaseModel

from promptshear.run.result import Result
from promptshear.run.store import Store


class Worth(BaseModel):
    """What is lost without a piece of the prompt. Below zero, the prompt does better without."""

    score: float
    interval: tuple[float, float]  # 95%, paired.
    probability: float | None  # Of the right class, on average. It moves before the score does.

    @property
    def is_clear(self) -> bool:
        return self.interval[0] > 0 or self.interval[1] < 0

    @property
    def weight(self) -> float:
        return self.score if self.probability is None else self.probability


class Piece(BaseModel):
    text: str
    worth: Worth | None = None  # None for spaces, frozen text, placeholders and the unmeasured.


class LabelAnalysis(BaseModel):
    mentions: dict[str, tuple[int, int]]  # Each label word's count in the start, and now.
    without_words: Worth | None  # None where no demonstration has any left.
    without_output_lines: Worth | None


class Explanation(BaseModel):
    use: Literal["start", "best", "tuned"]
    metric: str
    score: float  # The whole prompt's.
    rows: int  # Of DATA.
    unit: str
    pieces: list[Piece]  # They join into the prompt.
    labels: LabelAnalysis | None
    tokens: int
    usd: float | None
    notes: list[str]

    @property
    def ranked(self) -> list[tuple[str, Worth]]:
        """The measured pieces, the most valuable first."""
        measured = [(piece.text, piece.worth) for piece in self.pieces if piece.worth]
        return sorted(measured, key=lambda pair: -pair[1].weight)


def save_explanation(store: Store, result: Result, explanation: Explanation) -> None:
    store.save_documents({_name(result): explanation.model_dump_json()})


def read_explanation(result: Result) -> Explanation | None:
    with closing(Store(result.folder)) as store:
        text = store.document(_name(result))
    return Explanation.model_validate_json(text) if text else None


def _name(result: Result) -> str:
    """A further budget gives a new result, which an earlier explanation does not describe."""
    return f"explanation {len(result.earlier)}"
