"""A local model as a search sees it when it screens candidates in int8."""

from collections.abc import Sequence
from dataclasses import replace

from promptshear.models.base import Model, Query, ScoreLabels, Value
from promptshear.models.local.job import LocalJob
from promptshear.models.local.model import LocalModel


class ScreeningModel:
    """It shares the exact model's weights. Only label scores are rough."""

    def __init__(self, exact: LocalModel) -> None:
        self._exact = exact
        self.info = replace(exact.info, identity=f"{exact.info.identity} int8")

    @classmethod
    def of(cls, model: Model) -> "ScreeningModel | None":
        return cls(model) if type(model) is LocalModel and model.can_screen else None

    def split(self, text: str) -> list[str]:
        return self._exact.split(text)

    def length(self, text: str) -> int:
        return self._exact.length(text)

    def is_plain(self, text: str) -> bool:
        return self._exact.is_plain(text)

    def release(self) -> None:
        self._exact.release()

    def prepare(self, queries: Sequence[Query]) -> LocalJob:
        job = self._exact.prepare(queries)

        def compute() -> Sequence[Value]:
            with self._exact.screen.in_place():
                return job.compute()

        return replace(job, compute=compute) if type(queries[0].question) is ScoreLabels else job
