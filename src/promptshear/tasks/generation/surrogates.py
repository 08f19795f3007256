"""Surrogates for a generation metric, which need no decoding. They rank prompts, and no more."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from promptshear.data.table import Row
from promptshear.models.base import Floats, MeanState, Query, ScoreText
from promptshear.prompts.template import Prompt
from promptshear.tasks.base import Ask, Outcomes
from promptshear.tasks.generation.task import Generation


@dataclass(frozen=True)
class Likelihood(Generation):
    """A row's value is the mean log-probability of its reference answer's tokens."""

    def query(self, prompt: Prompt, row: Row, sample: int = 0) -> Query:
        question = ScoreText(self.case(row).reference.strip(), self.decoding.ending)
        return Query(self.layout.chat(prompt, row), question)

    def measure(self, prompts: Sequence[Prompt], rows: Sequence[Row], ask: Ask) -> list[Outcomes]:
        answers = ask("target", [self.query(prompt, row) for prompt in prompts for row in rows])
        return [_unwritten(values) for values in np.array(answers).reshape(len(prompts), -1)]


@dataclass(frozen=True, kw_only=True, eq=False)
class Steering(Generation):
    """The cosine between `vector` and the mean change of state that a prompt causes.

    It is one number for all the rows, so it cannot be raced row by row.
    """

    bare: Prompt  # The query alone, from which change is measured.
    layer: int
    vector: Floats

    def measure(self, prompts: Sequence[Prompt], rows: Sequence[Row], ask: Ask) -> list[Outcomes]:
        chats = [tuple(self.layout.chat(p, row) for row in rows) for p in (self.bare, *prompts)]
        states = np.array(ask("target", [Query(c[0], MeanState(c, self.layer)) for c in chats]))
        cosines = _unit(states[1:] - states[0]) @ _unit(self.vector)
        return [_unwritten(np.full(len(rows), cosine)) for cosine in cosines]


def steering_vector(differences: Floats) -> tuple[int, Floats]:
    """From pairs by layers by width: the layer where the pairs agree most, and their mean there."""
    # The mean cosine between pairs rises with the length of the mean of their unit vectors.
    layer = int(np.linalg.norm(_unit(differences).mean(axis=0), axis=-1).argmax())
    return layer, differences[:, layer].mean(axis=0)


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12))


def _unwritten(values: Floats) -> Outcomes:
    return Outcomes(values.astype(float), np.full(len(values), None, object))
