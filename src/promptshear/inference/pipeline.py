"""Use a prompt outside a search: score it on labelled rows, or predict."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from promptshear.config.callback import Callback, Status
from promptshear.config.settings import TaskSettings
from promptshear.data.columns import with_nested
from promptshear.data.groups import group_numbers, input_key
from promptshear.data.table import Row, Table, loose
from promptshear.errors import UsageError
from promptshear.inference.asker import Asker
from promptshear.loop.refusals import Answered, answered, none_answered
from promptshear.messages import counted
from promptshear.models.base import BestLabel, Floats, Model, Precision, Query, Value
from promptshear.models.server.settings import Dialect
from promptshear.prepare.backends import Backend
from promptshear.prepare.probing import sample_chats
from promptshear.prepare.row_filters import overflowing, quoted_in
from promptshear.prepare.task_record import Frame, build_task, conform, frame
from promptshear.prompts.template import Prompt
from promptshear.results import statistics
from promptshear.results.notes import empty_replies, refused_note
from promptshear.results.result import Choice, Evaluation, Result, TaskRecord
from promptshear.storage.searched_rows import searched_rows
from promptshear.tasks.base import Outcomes, Role, Task
from promptshear.tasks.classification.task import Classification

_ROWS_PER_REQUEST = 500
_MANY_LABEL_TOKENS = 20  # After each label's first. With fewer, probabilities cost little.
_DIRECT = Asker()


@dataclass(frozen=True)
class Pipeline:
    """A prompt with the task and the models that read it."""

    prompt: Prompt
    task: Task
    record: TaskRecord
    models: dict[Role, Model]
    asker: Asker = _DIRECT

    @classmethod
    def of_prompt(cls, table: Table, settings: TaskSettings) -> tuple[Pipeline, Table]:
        """Also gives the table as the task reads it."""
        target = cache(partial(open_target, settings, settings.dtype))
        prompt, framed = frame_prompt(table, settings, target)
        rows = framed.table.rows
        return cls.afresh(prompt, framed.record, framed.settings, rows, target()), framed.table

    @classmethod
    def afresh(
        cls,
        prompt: Prompt,
        record: TaskRecord,
        settings: TaskSettings,
        rows: Sequence[Row],
        target: Backend | None = None,
        asker: Asker = _DIRECT,
    ) -> Pipeline:
        """On a model of which nothing is known yet. It is probed with the first rows."""
        chats, labels = sample_chats(build_task(record, settings), prompt, rows), record.label_words
        target = target or open_target(settings, settings.dtype)
        target, reply_tokens = asker.probed("target", target, settings, chats, labels)
        record = record.model_copy(update={"reply_tokens": reply_tokens})
        task = build_task(record, settings, target.final.info)
        return cls(prompt, task, record, _Models(target.final, settings, asker), asker)

    @classmethod
    def of_result(cls, result: Result, use: Choice | None, settings: TaskSettings) -> Pipeline:
        """On the run's own model. By default, the recommended result."""
        entry, model = result.entry(use), result.model
        precision = settings.dtype or (
            "bfloat16" if model.final_precision == "bfloat16" else "float32"
        )
        backend = open_target(settings, precision, model.dialect)
        if backend.final.info.identity != model.identity and precision == model.final_precision:
            warnings.warn(
                f"{model.name} has changed since this run. Check the prompt again with "
                "`promptshear evaluate --run`.",
                stacklevel=2,
            )
        task = build_task(result.task, settings, backend.final.info).with_readout(entry.readout)
        return cls(entry.template, task, result.task, _Models(backend.final, settings))

    def for_outputs(self) -> Pipeline:
        """The same answers. It gives up probabilities where they would be most of the work."""
        task, model = self.task, self.models["target"]
        if (
            isinstance(task, Classification)
            and not (task.reply_tokens or task.readout)
            and BestLabel in model.info.questions
            and sum(model.length(f" {label}") - 1 for label in task.labels) >= _MANY_LABEL_TOKENS
        ):
            return replace(self, task=replace(task, winner_only=True))
        return self

    def ask(self, role: Role, queries: Sequence[Query]) -> list[Value]:
        return self.asker.ask(role, self.models[role], queries)

    def batches(self, rows: Sequence[Row], *, scored: bool = True) -> Iterator[Outcomes]:
        measure = self.task.measure if scored else self.task.predict
        for first in range(0, len(rows), _ROWS_PER_REQUEST):
            yield from measure([self.prompt], rows[first : first + _ROWS_PER_REQUEST], self.ask)

    def answers(
        self, rows: Sequence[Row], *, scored: bool = True, callback: Callback | None = None
    ) -> Answered:
        """As `batches`, but a row that a server refuses is noted and passed over."""
        measure, found = self.task.measure if scored else self.task.predict, Answered([], {})
        length = self.models["target"].length(self.prompt.bare)
        for first in range(0, len(rows), _ROWS_PER_REQUEST):
            batch = rows[first : first + _ROWS_PER_REQUEST]
            [own] = answered(measure, [self.prompt], batch, self.ask)
            found.pieces.extend(own.pieces)
            found.refused.update((first + place, why) for place, why in own.refused.items())
            if callback:
                callback.update(
                    Status("Scoring", (first + len(batch)) / len(rows), 0, None, length)
                )
        return found

    def probabilities(self, rows: Sequence[Row], outcomes: Outcomes) -> Floats | None:
        """Rows by classes. A reply's own steps give rough ones, so exact ones cost another pass."""
        if outcomes.replies is not None and self.models["target"].info.exact_scores:
            ranked = replace(self, task=self.task.ranked())
            outcomes = Outcomes.joined(list(ranked.batches(rows, scored=False)))
        return None if outcomes.logprobs is None else np.exp(outcomes.logprobs)

    def by_class(self, probabilities: Floats) -> list[dict[str, float]]:
        return [dict(zip(self.record.classes, row, strict=True)) for row in probabilities.tolist()]

    def unsendable(self, rows: dict[int, Row]) -> dict[int, UsageError]:
        """The rows on which the prompt's template fails, and those that overflow the model."""
        errors: dict[int, UsageError] = {}
        for place, row in rows.items():
            try:
                self.task.layout.chat(self.prompt, row)
            except UsageError as error:
                errors[place] = error
        rest = [place for place in rows if place not in errors]
        long = overflowing(self.models["target"], self.task, self.prompt, [rows[p] for p in rest])
        return errors | {rest[index]: error for index, error in long.items()}

    def score(self, table: Table, callback: Callback) -> tuple[Outcomes, dict[int, str]]:
        """The outcomes of the rows that were answered, and by place why each other was refused."""
        self.task.check(table)
        for place, error in sorted(self.unsendable(dict(enumerate(table.rows))).items()):
            raise type(error)(f"Row {table.numbers[place]} of {table.name}: {error}")
        pieces, refused = self.answers(table.rows, callback=callback)
        if not pieces:
            raise none_answered(refused.values())
        return Outcomes.joined(pieces), refused

    def remarks(self, rows: Sequence[Row], outcomes: Outcomes) -> Iterator[str]:
        if quoted := quoted_in(self.prompt, rows, self.record.inputs):
            yield f"The prompt quotes {len(quoted):,} of these rows, and they are counted."
        if unreadable := outcomes.outputs.tolist().count(None):
            yield f"{counted(unreadable, 'row')} got no readable answer, which counts as wrong."
        if empty := empty_replies(outcomes):
            yield f"The reply to {counted(empty, 'row')} was empty."

    def evaluate(
        self,
        table: Table,
        callback: Callback,
        group: str | None,
        with_probabilities: bool,
        run: Path | None = None,
    ) -> Evaluation:
        """Every row, in order. `run` is the folder of the search that found the prompt."""
        table, model = (
            with_nested(conform(table, self.record), [group or ""]),
            self.models["target"],
        )
        outcomes, refused = self.score(table, callback)
        rows = [row for place, row in enumerate(table.rows) if place not in refused]

        def by_row[Item](items: Iterable[Item]) -> list[Item | None]:
            scored = (number for p, number in enumerate(table.numbers) if p not in refused)
            found = dict(zip(scored, items, strict=True))
            return [found.get(number) for number in sorted([*table.numbers, *table.set_aside])]

        named = [(f"row {table.numbers[place]}", why) for place, why in refused.items()]
        notes = [*table.notes, *refused_note(named, "from the score")]
        notes += _searched_note(run, rows, self.record.inputs) if run else []
        notes += self.remarks(rows, outcomes)
        group = next((name for name in table.columns if loose(name) == loose(group or "")), None)
        groups = group_numbers(rows, self.record.columns, group)
        probabilities = self.probabilities(rows, outcomes) if with_probabilities else None
        has_readout = getattr(self.task, "readout", None) is not None
        return Evaluation(
            **vars(statistics.measure(self.task, outcomes, groups)),
            metric=self.task.metric,
            model=model.info.name,
            precision=model.info.precision,
            readout=has_readout,
            answer="ranked" if has_readout else self.record.answer,
            predictions=by_row(outcomes.outputs.tolist()),
            scores=by_row(outcomes.values.tolist()),
            probabilities=None if probabilities is None else by_row(self.by_class(probabilities)),
            notes=notes,
        )


def columns_of(result: Result) -> list[str]:
    """The columns that a run reads. Its prompt may be a log's text, whose braces name nothing."""
    return [*result.task.inputs, *filter(None, [result.task.label, result.settings.group])]


def frame_prompt(
    table: Table, settings: TaskSettings, target: Callable[[], Backend]
) -> tuple[Prompt, Frame]:
    """The prompt to score, with its task and rows. No model is asked anything."""
    # Only a log can bring its own, so other rows are refused before the model is opened.
    may_have_one = (settings.prompt, settings.system) != (None, None) or table.schema.name == "chat"
    if not may_have_one or (framed := frame(table, settings, target)).prompt is None:
        raise UsageError("There is no prompt to score. Name one with --prompt or --system.")
    if len(framed.record.classes) == 1:
        raise UsageError(
            f"{table.name} has only one class. Name every class with --label-words a=a,b=b."
        )
    return framed.prompt, framed


def _searched_note(run: Path, rows: Sequence[Row], inputs: Sequence[str]) -> list[str]:
    advice = "They are counted, so the score leans high; the run's own test is on held-out rows."
    if (searched := searched_rows(run)) is None:
        return [f"The search may have seen some of these rows. {advice}"]
    seen = {input_key(row, inputs) for row in searched}
    count = sum(input_key(row, inputs) in seen for row in rows)
    return [f"The run was searched on {count:,} of these {len(rows):,} rows. {advice}"] * bool(
        count
    )


def open_target(
    settings: TaskSettings, precision: Precision | None, dialect: Dialect | None = None
) -> Backend:
    return Backend.open(
        settings.model,
        settings.server,
        dialect,
        (precision, precision),
        settings.chat_template,
        tools=settings.tools,
    )


class _Models(dict[Role, Model]):
    """A metric's models open on first use, which in prediction is seldom."""

    def __init__(self, target: Model, settings: TaskSettings, asker: Asker = _DIRECT) -> None:
        super().__init__({"target": target})
        self._settings = settings
        self._asker = asker

    def __missing__(self, role: Role) -> Model:
        precisions = (self._settings.dtype, self._settings.dtype)
        backend = Backend.open(*self._settings.helpers[role], None, precisions, role=role)
        return self.setdefault(role, self._asker.probed(role, backend, self._settings)[0].final)
