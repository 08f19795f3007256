"""The joint score of style transfer: content times style times fluency, for each sentence."""

import math
import re
from collections.abc import Sequence
from typing import Self, cast

from pydantic import Field, model_validator

from promptshear.models.base import (
    BertScore,
    Classify,
    Floats,
    Message,
    Perplexity,
    Query,
    Question,
)
from promptshear.prompts.template import Span
from promptshear.tasks.base import Ask, Role
from promptshear.tasks.generation.metrics.base import Case, Grade, Metric, Text

_WORD = re.compile(r"\w+")
# BERTScore's own layer for each model, and the F1 that unrelated sentences get there.
_BERT_SCORE = {"roberta-large": (17, 0.83122575), "roberta-base": (10, 0.814463)}
_FEEDBACK = {
    "style": "The reply is not in the style that was asked for.",
    "fluency": "The reply is not fluent.",
    "content": "The reply strays from the input's content.",
}


class StyleTransfer(Metric):
    target: Text | None = Field(None, description="The style classifier's class to reach.")
    target_column: Text | None = Field(None, description="A column that gives it for each row.")
    style_model: Text = "siebert/sentiment-roberta-large-english"
    content_model: Text = "FacebookAI/roberta-large"
    content_layer: int | None = Field(None, ge=1)
    content_baseline: float | None = Field(None, ge=0, lt=1)
    fluency_model: Text = "cointegrated/roberta-large-cola-krishna2020"
    fluent_class: Text = Field("0", description="The name or number of the acceptable class.")
    perplexity_ratio: float | None = Field(
        None,
        gt=0,
        description="For a language model as `fluency_model`: fluent means at most this many "
        "times the input's perplexity.",
    )

    @model_validator(mode="after")
    def _has_one_target(self) -> Self:
        if (self.target is None) == (self.target_column is None):
            raise ValueError("give either target, such as target=positive, or target_column")
        return self

    @property
    def scorers(self) -> dict[Role, str]:
        return {
            "style": self.style_model,
            "content": self.content_model,
            "fluency": self.fluency_model,
        }

    def reads(self, column: str) -> bool:
        return column == self.target_column

    def check(self, case: Case) -> None:
        self.queries(case)

    def queries(self, case: Case) -> dict[Role, list[Query]]:
        target = self.target or case.cell(cast(str, self.target_column))
        fluency = [_about(case.output, Classify(self.fluent_class))]
        if self.perplexity_ratio:
            fluency = [_about(text, Perplexity()) for text in (case.output, case.source)]
        return {
            "style": [_about(_styled(case), Classify(target))],
            "fluency": fluency,
            "content": [_about(case.output, BertScore(case.source, self._bert_score[0]))],
        }

    def scores(self, cases: Sequence[Case], ask: Ask) -> list[float]:
        return [grade.score for grade in self.grades(cases, ask)]

    def grades(self, cases: Sequence[Case], ask: Ask) -> list[Grade]:
        scores = [float(bool(case.output)) for case in cases]
        feedback = ["The reply is empty."] * len(cases)
        queries = [self.queries(case) for case in cases]
        # An output that one scorer gives 0 is not shown to the next.
        for role in ("style", "fluency", "content"):
            left = [index for index, score in enumerate(scores) if score]
            asked = [query for index in left for query in queries[index][role]]
            answers = iter(cast(list[Floats], ask(role, asked) if asked else []))
            for index in left:
                scores[index] *= self._factor(
                    role, [next(answers)[0] for _ in queries[index][role]]
                )
                feedback[index] = _FEEDBACK[role] if scores[index] < 1 else ""
        return list(map(Grade, scores, feedback, strict=True))

    def _factor(self, role: Role, answers: Sequence[float]) -> float:
        if role == "content":
            baseline = self._bert_score[1]
            return min(1.0, max(0.0, (float(answers[0]) - baseline) / (1 - baseline)))
        if role == "fluency" and self.perplexity_ratio:
            return float(answers[0] - answers[1] <= math.log(self.perplexity_ratio))
        return float(answers[0] > 0)

    @property
    def _bert_score(self) -> tuple[int | None, float]:
        layer, baseline = _BERT_SCORE.get(self.content_model.rpartition("/")[2], (None, 0.0))
        given = self.content_baseline
        return self.content_layer or layer, baseline if given is None else given


def _styled(case: Case) -> str:
    """The text whose style counts. Words tacked on to an unchanged input fool a classifier."""
    source, output = (_WORD.findall(text.casefold()) for text in (case.source, case.output))
    return case.source if source and output[: len(source)] == source else case.output


def _about(text: str, question: Question) -> Query:
    return Query((Message("user", (Span(text, "row"),)),), question)
