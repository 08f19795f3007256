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
from promptshear.errors import UsageError
from promptshear.inference.pipeline import Pipeline, columns_of
from promptshear.models.base import Precision
from promptshear.prepare.task_record import with_inputs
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


_Outcome = tuple[Prediction, UsageError | None]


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
        """In order and in bounded memory. A row that cannot be sent gets an error of its own.

        Where the answer is a reply, `exact` probabilities cost a second pass. Where many long
        labels are ranked, there are no others.
        """
        return (prediction for prediction, _ in self._stream(rows, callback or Callback(), exact))

    @cached_property
    def pipeline(self) -> Pipeline:
        trust.require(self.result.folder, self._settings, self._trusted)
        return Pipeline.of_result(self.result, self._use, self._settings)

    def _all(self, rows: Source, exact: bool) -> Iterator[Prediction]:
        for prediction, error in self._stream(rows, Callback(), exact):
            if prediction.refused and not exact:
                warnings.warn(str(error), stacklevel=3)
            elif error:
                raise error
            yield prediction

    def _stream(self, rows: Source, callback: Callback, exact: bool) -> Iterator[_Outcome]:
        named = columns_of(self.result)
        for table in stream_table(rows, aligned=True, encoding=self._encoding, named=named):
            for note in table.notes:
                callback.note(note)
            yield from self._answer(table, exact)

    def _answer(self, table: Table, exact: bool) -> Iterator[_Outcome]:
        inputs = with_inputs(table, self.result.task)
        pipeline = self.pipeline if exact else self.pipeline.for_outputs()
        blank = blank_rows(inputs, self.result.task.inputs)
        rows = {place: row for place, row in enumerate(inputs.rows) if place not in blank}
        errors = pipeline.unsendable(rows)
        places = [place for place in rows if place not in errors]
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
        for place, (number, row) in enumerate(zip(table.numbers, table.rows, strict=True)):
            if place in blank:
                yield Prediction(row, None, {}), None
            elif place in errors:
                error = type(errors[place])(f"Row {number}: {errors[place]}")
                yield Prediction(row, None, error=str(error)), error
            elif place in refused:
                error = UsageError(f"The server refused row {number}: {refused[place]}")
                yield Prediction(row, None, error=str(error), refused=True), error
            else:
                yield Prediction(row, *next(answers)), None
