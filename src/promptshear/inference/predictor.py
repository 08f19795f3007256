"""A finished run, ready to answer for new rows."""

import warnings
from collections.abc import Iterator
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from promptshear.config.callback import Callback
from promptshear.data.reading import Source, stream_table
from promptshear.data.table import Row, Table
from promptshear.data.unusable import blank_rows
from promptshear.errors import ContextOverflowError, UsageError
from promptshear.inference.pipeline import Pipeline
from promptshear.models.base import Precision
from promptshear.prepare.row_filters import overflowing
from promptshear.prepare.task_record import named_columns, with_inputs
from promptshear.results.result import Choice
from promptshear.storage import trust
from promptshear.storage.folder import read_result
from promptshear.tasks.base import Outcomes


class Prediction(NamedTuple):
    row: Row
    output: str | None  # None if the row was blank or the reply unreadable, or with an `error`.
    probabilities: dict[str, float] | None = None  # Empty for a blank row.
    error: str | None = None
    refused: bool = False  # The `error` is a server's refusal of this row.


class Predictor:
    """Applies a run's recommended result, or that named by `use`. The model loads lazily."""

    def __init__(
        self,
        folder: Path,
        use: Choice | None = None,
        dtype: Precision | None = None,
        trusted: bool = False,
        model: str | None = None,
        encoding: str | None = None,
    ) -> None:
        self.result = read_result(folder)
        self.entry = self.result.entry(use)
        self._use = use
        self._encoding = encoding
        self._trusted = trusted
        self._settings = self.result.settings.for_scoring(dtype=dtype, model=model)

    def predict(self, rows: Source) -> list[str | None]:
        """Each row's class or text, in order. None for a blank row or an unreadable reply."""
        return [prediction.output for prediction in self._all(rows, exact=False)]

    def predict_proba(self, rows: Source) -> list[dict[str, float]]:
        found = [prediction.probabilities for prediction in self._all(rows, exact=True)]
        if None in found:
            raise UsageError("This run's model gives no probabilities. Use predict.")
        return [probabilities for probabilities in found if probabilities is not None]

    def stream(
        self, rows: Source, callback: Callback | None = None, *, exact: bool = False
    ) -> Iterator[Prediction]:
        """In order and in bounded memory. A row that is too long gets an error of its own.

        Where the answer is a reply, `exact` probabilities cost a second pass.
        """
        named = [*named_columns(self._settings), *self.result.task.inputs]
        for table in stream_table(rows, aligned=True, encoding=self._encoding, named=named):
            for note in table.notes:
                (callback or Callback()).note(note)
            yield from self._answer(table, exact)

    @cached_property
    def pipeline(self) -> Pipeline:
        trust.require(self.result.folder, self._settings, self._trusted)
        return Pipeline.of_result(self.result, self._use, self._settings)

    def _all(self, rows: Source, exact: bool) -> Iterator[Prediction]:
        for prediction in self.stream(rows, exact=exact):
            if prediction.refused and not exact:
                warnings.warn(str(prediction.error), stacklevel=3)
            elif prediction.error:
                raise (UsageError if prediction.refused else ContextOverflowError)(prediction.error)
            yield prediction

    def _answer(self, table: Table, exact: bool) -> Iterator[Prediction]:
        inputs = with_inputs(table, self.result.task)
        rows, blank = inputs.rows, blank_rows(inputs, self.result.task.inputs)
        pipeline = self.pipeline
        errors = overflowing(pipeline.models["target"], pipeline.task, pipeline.prompt, rows)
        places = [place for place in range(len(rows)) if place not in errors and place not in blank]
        answers: Iterator[tuple[str | None, dict[str, float] | None]] = iter(())
        pieces, reasons = pipeline.answers([rows[place] for place in places], scored=False)
        refused = {places[index]: why for index, why in reasons.items()}
        if fitting := [rows[place] for place in places if place not in refused]:
            outcomes = Outcomes.joined(pieces)
            chances = None if outcomes.logprobs is None else np.exp(outcomes.logprobs)
            chances = pipeline.probabilities(fitting, outcomes) if exact else chances
            answers = zip_longest(
                outcomes.outputs, [] if chances is None else pipeline.by_class(chances)
            )
        for place, row in enumerate(table.rows):
            if place in blank:
                yield Prediction(row, None, {})
            elif place in errors:
                yield Prediction(row, None, error=f"Row {table.numbers[place]}: {errors[place]}")
            elif place in refused:
                error = f"The server refused row {table.numbers[place]}: {refused[place]}"
                yield Prediction(row, None, error=error, refused=True)
            else:
                yield Prediction(row, *next(answers))
