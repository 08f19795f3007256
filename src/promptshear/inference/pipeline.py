"""Use a prompt outside a search: score it on labelled rows, or predict."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from promptshear.config.callback import Callback, Status
from promptshear.config.settings import TaskSettings
from promptshear.data.columns import Columns
from promptshear.data.labels import check_filled
from promptshear.data.table import Row, Table
from promptshear.errors import UsageError
from promptshear.loop.evaluator import ask_directly
from promptshear.models.base import Model, Query, Value
from promptshear.prepare.backends import Backend
from promptshear.prepare.generation import check_scorable
from promptshear.prepare.row_filters import overflowing, quoted_in
from promptshear.prepare.task import build_task, conform, frame
from promptshear.prompts.template import Prompt
from promptshear.results import statistics
from promptshear.results.result import Entry, Evaluation, Result, TaskRecord
from promptshear.tasks.base import Outcomes, Role, Task
from promptshear.tasks.classification.task import Classification

Choice = Literal["start", "best", "tuned"]
_ROWS_PER_REQUEST = 500
_PROBE_ROWS = 3


@dataclass(frozen=True)
class Pipeline:
    """A prompt with the task and the models that read it."""

    prompt: Prompt
    task: Task
    record: TaskRecord
    models: dict[Role, Model]

    @classmethod
    def of_prompt(cls, table: Table, settings: TaskSettings) -> tuple["Pipeline", Table]:
        """Also gives the table as the task reads it."""
        framed = frame(table, settings)
        if framed.prompt is None:
            raise UsageError("Name the prompt to score with --prompt or --system, or a --run.")
        if len(framed.record.classes) == 1:
            raise UsageError(
                f"{table.name} has only one class. Name every class with --label-words a=a,b=b."
            )
        rows = framed.table.rows
        return cls.afresh(framed.prompt, framed.record, settings, rows), framed.table

    @classmethod
    def afresh(
        cls, prompt: Prompt, record: TaskRecord, settings: TaskSettings, rows: Sequence[Row]
    ) -> "Pipeline":
        """On a model of which nothing is known yet. A server is probed with the first rows."""
        task = build_task(record, settings, None)
        chats = [task.layout.chat(prompt, row) for row in rows[:_PROBE_ROWS]]
        precisions = (settings.dtype, settings.dtype)
        backend, _ = Backend.open(
            settings.model, settings.server, None, precisions, settings.chat_template
        ).probed(chats, task.labels)
        task = build_task(record, settings, backend.reply_tokens)
        return cls(prompt, task, record, _Models(backend.final, settings))

    @classmethod
    def of_result(cls, result: Result, use: Choice | None, settings: TaskSettings) -> "Pipeline":
        """On the run's own model. By default `tuned`, where the run has one."""
        entry, model = chosen(result, use), result.model
        precision = settings.dtype or (
            "bfloat16" if model.final_precision == "bfloat16" else "float32"
        )
        backend = Backend.open(
            settings.model,
            settings.server,
            model.dialect,
            (precision, precision),
            settings.chat_template,
        )
        if backend.final.info.identity != model.identity and precision == model.final_precision:
            warnings.warn(
                f"{model.name} has changed since this run. Check the prompt again with "
                "`promptshear evaluate --run`.",
                stacklevel=2,
            )
        task = build_task(result.task, settings, backend.reply_tokens)
        if isinstance(task, Classification):
            task = replace(task, readout=entry.readout)
        return cls(entry.template, task, result.task, _Models(backend.final, settings))

    def ask(self, role: Role, queries: Sequence[Query]) -> list[Value]:
        return ask_directly(self.models[role], queries)

    def batches(self, rows: Sequence[Row], *, scored: bool = True) -> Iterator[Outcomes]:
        measure = self.task.measure if scored else self.task.predict
        for first in range(0, len(rows), _ROWS_PER_REQUEST):
            yield from measure([self.prompt], rows[first : first + _ROWS_PER_REQUEST], self.ask)

    def probabilities(self, outcomes: Outcomes) -> list[dict[str, float]] | None:
        if outcomes.logprobs is None:
            return None
        classes = self.record.classes
        return [dict(zip(classes, row, strict=True)) for row in np.exp(outcomes.logprobs).tolist()]

    def evaluate(self, table: Table, callback: Callback) -> Evaluation:
        """Every row, in order."""
        table = conform(table, self.record)
        check_filled(table, Columns(self.record.inputs, self.record.label))
        check_scorable(self.task, table)
        model, rows = self.models["target"], table.rows
        for place, error in overflowing(model, self.task, self.prompt, rows).items():
            raise type(error)(f"Row {table.numbers[place]} of {table.name}: {error}")
        pieces: list[Outcomes] = []
        for piece in self.batches(rows):
            pieces.append(piece)
            done = sum(map(len, pieces)) / len(rows)
            callback.update(Status("Scoring", done, 0, None, model.length(self.prompt.bare)))
        outcomes = Outcomes.joined(pieces)
        notes = list(table.notes)
        if quoted := quoted_in(self.prompt, rows, self.record.inputs):
            notes.append(f"The prompt quotes {len(quoted):,} of these rows, and they are counted.")
        return Evaluation(
            **vars(statistics.measure(self.task, outcomes)),
            metric=self.task.metric,
            model=model.info.name,
            precision=model.info.precision,
            readout=getattr(self.task, "readout", None) is not None,
            predictions=outcomes.outputs.tolist(),
            probabilities=self.probabilities(outcomes),
            notes=notes,
        )


def chosen(result: Result, use: Choice | None) -> Entry:
    entries = {"start": result.start, "best": result.best, "tuned": result.tuned}
    entry = entries.get(use) if use else result.tuned or result.best
    if entry is None:
        raise UsageError(f"This run has no {use!r} result. Use 'best' or 'start'.")
    return entry


class _Models(dict[Role, Model]):
    """A metric's models open on first use, which in prediction is seldom."""

    def __init__(self, target: Model, settings: TaskSettings) -> None:
        super().__init__({"target": target})
        self._settings = settings

    def __missing__(self, role: Role) -> Model:
        precisions = (self._settings.dtype, self._settings.dtype)
        backend = Backend.open(*self._settings.helpers[role], None, precisions, role=role)
        return self.setdefault(role, backend.probed()[0].final)
