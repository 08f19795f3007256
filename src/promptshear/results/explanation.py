"""What the pieces of a prompt are worth, as it is kept with a run."""

from typing import Literal

from pydantic import BaseModel


class Importance(BaseModel):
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
    worth: Importance | None = None  # None for spaces, frozen text, slots and the unmeasured.


class LabelAnalysis(BaseModel):
    mentions: dict[str, tuple[int, int]]  # Each label word's count in the start, and now.
    without_words: Importance | None  # None where no demonstration has any left.
    without_output_lines: Importance | None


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
    def ranked(self) -> list[tuple[str, Importance]]:
        """The measured pieces, the most valuable first."""
        measured = [(piece.text, piece.worth) for piece in self.pieces if piece.worth]
        return sorted(measured, key=lambda pair: -pair[1].weight)
