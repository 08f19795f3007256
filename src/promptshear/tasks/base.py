"""What every task offers: a prompt's outcomes on rows, and one score for them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from promptshear.data.table import Row
from promptshear.models.base import Chat, Floats, Message, Query, Value
from promptshear.prompts.template import Prompt

Ints = NDArray[np.integer]
Role = Literal["target", "rewriter", "judge", "style", "content", "fluency"]
SCORER_ROLES = ("style", "content", "fluency")
Ask = Callable[[Role, Sequence[Query]], list[Value]]
UNREADABLE = -1


@dataclass(frozen=True)
class Outcomes:
    """One prompt on some rows. Every field has one entry per row."""

    values: Floats  # The row's own score; in classification, 1 if right and 0 if wrong.
    outputs: NDArray[np.object_]  # The class or text given; None if the reply was unreadable.
    truth: Ints | None = None
    predicted: Ints | None = None
    logprobs: Floats | None = None  # Rows by classes, normalised over the classes.
    word_scores: Floats | None = None  # Rows by the words that were asked for.
    cut_off: NDArray[np.bool_] | None = None  # Whether the token limit ended the reply.

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Sequence[int]) -> "Outcomes":
        return Outcomes(**{n: v[rows] for n, v in vars(self).items() if v is not None})

    def margins(self, scores: Floats) -> Floats:
        """The right class's score less the best other's. Rows and classes are the last two axes."""
        assert self.truth is not None
        right = self.truth[:, None] == np.arange(scores.shape[-1])
        return np.asarray((scores * right).sum(-1) - np.where(right, -np.inf, scores).max(-1))

    @staticmethod
    def joined(pieces: Sequence["Outcomes"]) -> "Outcomes":
        columns = {f.name: [getattr(piece, f.name) for piece in pieces] for f in fields(Outcomes)}
        return Outcomes(
            **{n: np.concatenate(c) for n, c in columns.items() if all(v is not None for v in c)}
        )


@dataclass(frozen=True)
class Layout:
    """Where the prompt under search goes: the user's message, or with `user`, the system's."""

    user: Prompt | None = None

    def chat(self, prompt: Prompt, row: Row) -> Chat:
        if self.user is None:
            return (Message("user", prompt.fill(row)),)
        system = (Message("system", prompt.fill(row)),) if prompt.parts else ()
        return (*system, Message("user", self.user.fill(row)))


class Task(Protocol):
    @property
    def metric(self) -> str: ...

    @property
    def layout(self) -> Layout: ...

    @property
    def labels(self) -> tuple[str, ...]:
        """The words that the model chooses among; none in generation."""

    def answer(self, row: Row) -> str | None:
        """What a demonstration of this row ends with, if the row says."""

    def query(self, prompt: Prompt, row: Row) -> Query:
        """What the target model is asked about one row."""

    def measure(self, prompts: Sequence[Prompt], rows: Sequence[Row], ask: Ask) -> list[Outcomes]:
        """Each prompt's outcomes on the rows, asked for as one batch."""

    def predict(self, prompts: Sequence[Prompt], rows: Sequence[Row], ask: Ask) -> list[Outcomes]:
        """As `measure`, for rows that may have no label: only the outputs mean anything."""

    def score(self, outcomes: Outcomes) -> float:
        """The metric over all the rows. Higher is better."""

    def resampled_scores(self, outcomes: Outcomes, counts: Floats) -> Floats:
        """The metric for each line of `counts`, which says how often to count each row."""
