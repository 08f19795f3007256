"""Classification and multiple choice, read from label probabilities or from the reply's text."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from scipy.special import log_softmax

from promptshear.data.table import Row
from promptshear.models.base import Complete, Floats, Query, Question, Reply, ScoreLabels, Value
from promptshear.models.matching import match_label
from promptshear.prompts.template import Prompt
from promptshear.tasks.base import UNREADABLE, Ask, Ints, Layout, Outcomes
from promptshear.tasks.classification.metrics import CLASS_METRICS
from promptshear.tasks.classification.readout import Readout


@dataclass(frozen=True)
class Classification:
    column: str
    classes: tuple[str, ...]
    labels: tuple[str, ...]  # The word for each class.
    metric: str = "accuracy"
    layout: Layout = Layout()  # noqa: RUF009
    reply_tokens: int | None = None  # Set when the model gives no probabilities.
    readout: Readout | None = None
    words: tuple[str, ...] = ()  # Also scored, to fit a readout on.

    @property
    def has_probabilities(self) -> bool:
        return self.reply_tokens is None

    def answer(self, row: Row) -> str:
        return self.labels[self.classes.index(row[self.column])]

    def query(self, prompt: Prompt, row: Row) -> Query:
        return Query(self.layout.chat(prompt, row), self._question())

    def measure(self, prompts: Sequence[Prompt], rows: Sequence[Row], ask: Ask) -> list[Outcomes]:
        question = self._question()
        chats = [self.layout.chat(prompt, row) for prompt in prompts for row in rows]
        answers = ask("target", [Query(chat, question) for chat in chats])
        truth = self.truth(rows)
        return [
            self._read(answers[start : start + len(rows)], truth)
            for start in range(0, len(answers), len(rows))
        ]

    def predict(self, prompts: Sequence[Prompt], rows: Sequence[Row], ask: Ask) -> list[Outcomes]:
        return self.measure(prompts, rows, ask)

    def truth(self, rows: Sequence[Row]) -> Ints:
        """Rows without a label, as in prediction, match no answer."""
        numbers = {name: number for number, name in enumerate(self.classes)}
        return np.array([numbers.get(row.get(self.column, ""), len(numbers)) for row in rows])

    def from_scores(self, scores: Floats, truth: Ints) -> Outcomes:
        # Where every label ties, the model gave none of them.
        predicted = np.where(np.ptp(scores, axis=1) > 0, scores.argmax(axis=1), UNREADABLE)
        logprobs = log_softmax(scores.astype(np.float64), axis=1)
        return replace(self.from_choices(predicted, truth), logprobs=logprobs)

    def from_choices(self, predicted: Ints, truth: Ints) -> Outcomes:
        outputs = np.array([*self.classes, None], object)[predicted]
        return Outcomes((predicted == truth).astype(float), outputs, truth, predicted)

    def score(self, outcomes: Outcomes) -> float:
        return float(self.resampled_scores(outcomes, np.ones((1, len(outcomes))))[0])

    def resampled_scores(self, outcomes: Outcomes, counts: Floats) -> Floats:
        assert outcomes.truth is not None and outcomes.predicted is not None
        every = np.arange(len(self.classes))
        actual, predicted = outcomes.truth[:, None] == every, outcomes.predicted[:, None] == every
        return CLASS_METRICS[self.metric](
            counts @ (actual & predicted), counts @ actual, counts @ predicted
        )

    def _question(self) -> Question:
        if self.reply_tokens:
            return Complete(self.reply_tokens)
        return ScoreLabels(self.labels, self.readout.vocabulary if self.readout else self.words)

    def _read(self, answers: Sequence[Value], truth: Ints) -> Outcomes:
        if self.reply_tokens:
            matches = [match_label(reply.text, self.labels) for reply in cast(list[Reply], answers)]
            return self.from_choices(
                np.array([UNREADABLE if m is None else m for m in matches]), truth
            )
        scores = np.array(answers)
        if self.readout:
            return self.from_scores(self.readout.class_scores(scores), truth)
        outcomes = self.from_scores(scores[:, : len(self.labels)], truth)
        return replace(outcomes, word_scores=scores[:, len(self.labels) :] if self.words else None)
