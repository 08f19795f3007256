"""Classification and multiple choice, read from label probabilities or from the reply's text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np
from scipy.special import log_softmax

from promptshear.data.table import Row
from promptshear.models.base import (
    BestLabel,
    Complete,
    CompleteLabel,
    Floats,
    Query,
    Question,
    ReadFeatures,
    Reply,
    ScoreLabels,
    Value,
)
from promptshear.models.matching import match_label
from promptshear.prompts.template import Prompt
from promptshear.tasks.base import UNREADABLE, Ask, Ints, Layout, Outcomes, Task
from promptshear.tasks.classification import search_plans
from promptshear.tasks.classification.metrics import CLASS_METRICS
from promptshear.tasks.classification.readout import Readout
from promptshear.tasks.forms import BARE_LABEL, reply_form
from promptshear.tasks.search_plan import SearchPlan

_LEAST_LEAD = 0.02  # What a reply said beats what its scores suggest, by this much.


@dataclass(frozen=True)
class Classification(Task):
    column: str
    classes: tuple[str, ...]
    labels: tuple[str, ...]
    metric: str = "accuracy"
    layout: Layout = Layout()  # noqa: RUF009
    inputs: tuple[str, ...] = ()
    reply_tokens: int | None = None  # With it, the reply is the answer. Without, the top label is.
    scores_replies: bool = False  # Also ask how near each label came to being the reply.
    readout: Readout | None = None
    reads_states: bool = False  # To fit a readout on.
    winner_only: bool = False  # Find the top label, but no probabilities.

    @property
    def has_probabilities(self) -> bool:
        return self.reply_tokens is None or self.scores_replies

    def ranked(self) -> Self:
        return replace(self, reply_tokens=None)

    def with_readout(self, readout: Readout | None) -> Self:
        return replace(self.ranked(), readout=readout) if readout else self

    def without_scores(self) -> Self:
        return replace(self, scores_replies=False)

    def search_plan(self, readable: bool, length: int) -> SearchPlan:
        return search_plans.READABLE if readable else search_plans.FREE

    def constant_score(self, answer: str, rows: Sequence[Row]) -> float:
        always = np.full(len(rows), self.classes.index(answer))
        return self.score(self.from_choices(always, self.truth(rows)))

    def margins(self, outcomes: Outcomes) -> Floats:
        if outcomes.logprobs is None:
            return super().margins(outcomes)
        margins = np.diff(np.sort(outcomes.logprobs)[:, -2:])[:, 0]
        if outcomes.label_lead is None or outcomes.token_lead is None:
            return margins
        # Any step of a longer reply could have gone another way.
        is_bare = outcomes.forms == BARE_LABEL
        return np.where(is_bare, np.minimum(margins, outcomes.label_lead), outcomes.token_lead)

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
            self._with_feedback(self._read(answers[start : start + len(rows)], truth))
            for start in range(0, len(answers), len(rows))
        ]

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

    def resampled_scores(self, outcomes: Outcomes, counts: Floats) -> Floats:
        assert outcomes.truth is not None and outcomes.predicted is not None
        every = np.arange(len(self.classes))
        actual, predicted = outcomes.truth[:, None] == every, outcomes.predicted[:, None] == every
        return CLASS_METRICS[self.metric](
            counts @ (actual & predicted), counts @ actual, counts @ predicted
        )

    def _with_feedback(self, outcomes: Outcomes) -> Outcomes:
        assert outcomes.truth is not None and outcomes.predicted is not None
        names = [*self.labels, "a reply that names no class"]
        lines = [
            f"The answer should be {names[right]}, not {names[given]}."
            if given != right < len(self.labels)
            else ""
            for right, given in zip(
                outcomes.truth.tolist(), outcomes.predicted.tolist(), strict=True
            )
        ]
        return replace(outcomes, feedback=np.array(lines, object))

    def _question(self) -> Question:
        if self.reply_tokens and self.scores_replies:
            return CompleteLabel(self.reply_tokens, labels=self.labels)
        if self.reply_tokens:
            return Complete(self.reply_tokens)
        if self.reads_states or (self.readout and self.readout.states):
            return ReadFeatures(self.labels)
        if self.winner_only:
            return BestLabel(self.labels)
        return ScoreLabels(self.labels, self.readout.vocabulary if self.readout else ())

    def _read(self, answers: Sequence[Value], truth: Ints) -> Outcomes:
        if self.reply_tokens:
            return self._read_replies(cast(list[Reply], answers), truth)
        scores = np.array(answers)
        if self.winner_only:
            return replace(self.from_scores(scores, truth), logprobs=None)
        if self.readout:
            return self.from_scores(self.readout.class_scores(scores), truth)
        outcomes = self.from_scores(scores[:, : len(self.labels)], truth)
        return replace(
            outcomes, states=scores[:, len(self.labels) :] if self.reads_states else None
        )

    def _read_replies(self, replies: Sequence[Reply], truth: Ints) -> Outcomes:
        matches = [match_label(reply.text, self.labels) for reply in replies]
        predicted = np.array([UNREADABLE if match is None else match for match in matches])
        forms = [
            self._form(reply.text, match) for reply, match in zip(replies, matches, strict=True)
        ]
        outcomes = replace(
            self.from_choices(predicted, truth),
            replies=np.array([reply.text for reply in replies], object),
            forms=np.array(forms, object),
            # A reply that was cut off after its label has lost nothing.
            cut_off=np.array([not reply.finished for reply in replies]) & (predicted == UNREADABLE),
        )
        if not self.scores_replies:
            return outcomes
        numbers = np.zeros((len(replies), len(self.labels) + 2))
        for own, reply in zip(numbers, replies, strict=True):
            own[: len(reply.scores or ())] = reply.scores or ()
        scores, other, token_lead = numbers[:, :-2], numbers[:, -2], numbers[:, -1]
        lead, read = scores.max(axis=1) - other, np.flatnonzero(predicted != UNREADABLE)
        for row in read[scores[read].argmax(axis=1) != predicted[read]]:
            scores[row, predicted[row]] = scores[row].max() + _LEAST_LEAD
        lead = np.where(
            predicted == UNREADABLE, np.minimum(lead, -1), np.maximum(lead, _LEAST_LEAD)
        )
        logprobs = log_softmax(scores, axis=1)
        return replace(outcomes, logprobs=logprobs, label_lead=lead, token_lead=token_lead)

    def _form(self, reply: str, match: int | None) -> str:
        is_bare = match is not None and _letters(reply) == _letters(self.labels[match])
        return BARE_LABEL if is_bare else reply_form(reply)


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text).casefold()
