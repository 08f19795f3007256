"""What every task offers: a prompt's outcomes on rows, and one score for them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, fields
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from promptshear.data.table import Row, Table
from promptshear.errors import UsageError
from promptshear.models.base import Chat, Floats, Message, Query, Value
from promptshear.prompts.prompt_file import PromptFile
from promptshear.prompts.rendering import render_code
from promptshear.prompts.template import HISTORY, Part, Prompt, Span
from promptshear.tasks.classification.readout import Readout
from promptshear.tasks.history import history_messages
from promptshear.tasks.search_plan import SearchPlan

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
    states: Floats | None = None  # Rows by hidden features, to fit a readout on.
    replies: NDArray[np.object_] | None = None  # As the model gave them.
    forms: NDArray[np.object_] | None = None  # Each reply's, as `reply_form` names it.
    label_lead: Floats | None = None  # The top label's log-probability less any other token's.
    token_lead: Floats | None = None  # The least by which a reply's token won. 0 if unknown.
    cut_off: NDArray[np.bool_] | None = None  # Whether the token limit ended the reply.
    feedback: NDArray[np.object_] | None = None  # What the metric found wrong, a fault to a line.

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Sequence[int]) -> Outcomes:
        return Outcomes(**{n: v[rows] for n, v in vars(self).items() if v is not None})

    def margins(self, scores: Floats) -> Floats:
        """The right class's score less the best other's. Rows and classes are the last two axes."""
        assert self.truth is not None
        right = self.truth[:, None] == np.arange(scores.shape[-1])
        return np.asarray((scores * right).sum(-1) - np.where(right, -np.inf, scores).max(-1))

    @staticmethod
    def joined(pieces: Sequence[Outcomes]) -> Outcomes:
        columns = {f.name: [getattr(piece, f.name) for piece in pieces] for f in fields(Outcomes)}
        return Outcomes(
            **{n: np.concatenate(c) for n, c in columns.items() if all(v is not None for v in c)}
        )


@dataclass(frozen=True)
class Layout:
    """Where the prompt under search goes: with `user`, it is the system message before that."""

    user: Prompt | None = None
    files: tuple[PromptFile, ...] = ()  # As the user wrote them. The first is under search.

    def messages(self, prompt: Prompt) -> list[tuple[str, Prompt]]:
        return [*prompt.turns("system"), *self.user.turns()] if self.user else prompt.turns()

    def chat(self, prompt: Prompt, row: Row) -> Chat:
        chat: list[Message] = []
        for role, own in self.messages(prompt):
            if role == HISTORY:
                chat += history_messages(row, own.slots[0])
            else:
                chat.append(Message(role, self.spans(own, row)))
        return tuple(chat)

    def spans(self, message: Prompt, row: Row) -> tuple[Span, ...]:
        return message.fill(row, self._outputs(message.code, row))

    def expanded(self, query: Sequence[Part], row: Row) -> Sequence[Part]:
        """The end of the last message, with what its code writes for this row in its place."""
        if not (count := len(Prompt(tuple(query)).code)):
            return query
        outputs = iter(self._outputs(self.files[0].prompt.turns()[-1][1].code, row)[-count:])
        return [Part(next(outputs)) if part.is_code else part for part in query]

    def with_constants(self, message: Prompt) -> Prompt:
        """As text, unless code that reads the row may depend on them."""
        if message.has_row_code:
            return message
        outputs = iter(self._outputs(message.code, {}))
        return Prompt.of(Part(next(outputs)) if p.is_code else p for p in message.parts)

    def saved(self, prompt: Prompt) -> str:
        """In the user's own syntax and kind of file."""
        return self.files[0].write(prompt) if self.files else prompt.saved

    def reads_back(self, prompt: Prompt, columns: Collection[str]) -> bool:
        """Whether what is saved means this prompt."""
        if self.files and not self.files[0].can_write(prompt):
            return False
        is_braces = not self.files or self.files[0].syntax == "braces"
        return not is_braces or prompt.reads_back(columns)

    def _outputs(self, code: tuple[str, ...], row: Row) -> list[str]:
        if not code:
            return []
        file = self.files[0]  # They all have the same columns and variables.
        cells = {name: row[name] for name in file.columns if name in row}
        try:
            return render_code(code, file.variables | cells)
        except Exception as error:  # The user's code may raise anything.
            raise UsageError(
                f"The prompt's template failed: {error}. Correct it, the row or --var."
            ) from None


class Task(ABC):
    """The defaults suit a task whose score is the mean of its rows' own."""

    inputs: tuple[str, ...]
    column: str | None  # Of the right answers.
    metric: str
    layout: Layout
    classes: tuple[str, ...]  # Empty where the answer is free text.
    labels: tuple[str, ...]  # The word for each class.

    @abstractmethod
    def answer(self, row: Row) -> str | None:
        """What a demonstration of this row ends with, if the row says."""

    @abstractmethod
    def query(self, prompt: Prompt, row: Row) -> Query:
        """What the target model is asked about one row."""

    @abstractmethod
    def measure(self, prompts: Sequence[Prompt], rows: Sequence[Row], ask: Ask) -> list[Outcomes]:
        """Each prompt's outcomes on the rows, asked for as one batch."""

    @abstractmethod
    def search_plan(self, readable: bool, length: int) -> SearchPlan:
        """The rounds in which `auto` edits a prompt of this length."""

    def predict(self, prompts: Sequence[Prompt], rows: Sequence[Row], ask: Ask) -> list[Outcomes]:
        """As `measure`, for rows that may have no label: only the outputs mean anything."""
        return self.measure(prompts, rows, ask)

    def score(self, outcomes: Outcomes) -> float:
        """The metric over all the rows. Higher is better."""
        return float(self.resampled_scores(outcomes, np.ones((1, len(outcomes))))[0])

    def resampled_scores(self, outcomes: Outcomes, counts: Floats) -> Floats:
        """The metric for each line of `counts`, which says how often to count each row."""
        return np.asarray(counts @ outcomes.values / counts.sum(-1))

    def likely_queries(self, prompt: Prompt, rows: Sequence[Row]) -> dict[Role, list[Query]]:
        """What measuring will ask of each model."""
        return {"target": [self.query(prompt, row) for row in rows]}

    def check(self, table: Table) -> None:  # noqa: B027
        """Raise `UsageError` if a row could not be scored. It may run the user's metric file."""

    def constant_score(self, answer: str, rows: Sequence[Row]) -> float | None:
        """The score of giving one answer to every row, if that is free to find out."""
        return None

    def margins(self, outcomes: Outcomes) -> Floats:
        """How far the model's logits could move before each row's output changes. 0 if unknown."""
        return np.zeros(len(outcomes))

    def ranked(self) -> Self:
        """The task that reads no reply, but compares the labels' exact probabilities."""
        return self

    def with_readout(self, readout: Readout | None) -> Self:
        return self

    def without_scores(self) -> Self:
        """The task that asks for no more than an export of the prompt does."""
        return self

    @property
    def has_probabilities(self) -> bool:
        """Whether outcomes have `logprobs`."""
        return False

    @property
    def follows_reasoning(self) -> bool:
        """Whether replies work their way to the right answer, and so are longer than it."""
        return False
