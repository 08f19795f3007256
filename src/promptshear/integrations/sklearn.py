"""A scikit-learn classifier whose `fit` is a run."""

import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from functools import cached_property
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from promptshear import api
from promptshear.data.cells import cell_text
from promptshear.data.columns import Columns, with_columns
from promptshear.data.labels import clean_labels
from promptshear.data.reading import stream_table
from promptshear.data.table import Row, Table, loose
from promptshear.errors import UsageError
from promptshear.inference.pipeline import Pipeline
from promptshear.messages import counted, listed
from promptshear.results.result import Choice
from promptshear.tasks.base import Outcomes


class PromptClassifier(ClassifierMixin, BaseEstimator):
    """Classifies text with a language model, behind a prompt that `fit` searches for.

    `X` is a list of texts, which a prompt names `{text}`, or a frame or list of dicts. `options`
    are any others of `promptshear.optimize`. Each fit keeps its run in a new folder under `runs`,
    if that is given. After fitting, `result_` is the run's result.
    """

    def __init__(
        self,
        model: str | PathLike[str],
        *,
        prompt: str | Path | None = None,
        system: str | Path | None = None,
        method: str | None = None,
        budget: str | None = None,
        seed: int = 0,
        use: Choice | None = None,
        runs: str | PathLike[str] | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.model = model
        self.prompt = prompt
        self.system = system
        self.method = method
        self.budget = budget
        self.seed = seed
        self.use = use
        self.runs = runs
        self.options = options

    def fit(self, X: Any, y: Any) -> Self:
        table, label = _table(X), getattr(y, "name", None)
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        if len(y) != len(table.rows):
            raise UsageError(f"X has {len(table.rows):,} rows, but y has {len(y):,}. Match them.")
        label = label if isinstance(label, str) and label.strip() else "label"
        if loose(label) in map(loose, table.columns):
            raise UsageError(f"X has a column {label!r}, as y is named. Drop or rename it.")
        classes, numbers = np.unique(y, return_inverse=True)
        names = [" ".join(cell_text(name).split()) for name in classes]
        rows = [row | {label: names[n]} for row, n in zip(table.rows, numbers, strict=True)]
        if len(clean_labels(_table(rows), Columns(table.columns, label))[1]) < len(classes):
            raise UsageError(f"Some of {listed(names)} are one class spelt two ways. Unify them.")
        own = ("prompt", "system", "method", "budget", "seed")
        options = {name: getattr(self, name) for name in own} | dict(self.options or {})
        if self.prompt is None:  # Whatever is in X is a feature, so no column is sent by accident.
            options.setdefault("input", table.columns)
        # A class stays a class, even if its only row is set aside.
        words = {cell_text(name): word for name, word in (options.get("label_words") or {}).items()}
        options["label_words"] = dict(zip(names, names, strict=True)) | words
        with ExitStack() as stack:
            if self.runs is None:
                out = stack.enter_context(TemporaryDirectory())
            else:
                Path(self.runs).mkdir(parents=True, exist_ok=True)
                out = mkdtemp(prefix="fit-", dir=self.runs)
            result = api.optimize(rows, self.model, out=out, label=label, **options)
        self.result_, self.classes_ = result, classes
        self.n_features_in_ = len(table.columns)
        self.__dict__.pop("feature_names_in_", None)
        if hasattr(X, "columns") and all(isinstance(name, str) for name in X.columns):
            self.feature_names_in_ = np.array(X.columns, object)
        self.prompt_ = result.entry(self.use).prompt
        self._names, self._commonest = names, int(np.bincount(numbers).argmax())
        self.__dict__.pop("_pipeline", None)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """A reply that names no class counts as the commonest one, with a warning."""
        outputs = self._outcomes(self._rows(X), exact=False).outputs.tolist()
        if unreadable := outputs.count(None):
            warnings.warn(
                f"{counted(unreadable, 'row')} got no readable answer, and so the commonest class.",
                stacklevel=2,
            )
        numbers = {None: self._commonest} | {name: n for n, name in enumerate(self._names)}
        return np.asarray(self.classes_[[numbers[output] for output in outputs]])

    def _may_give_probabilities(self) -> bool:
        """Whether a server gives any is found out by `fit`."""
        dialect = hasattr(self, "result_") and self.result_.model.dialect
        return not dialect or dialect.route != "text"

    @available_if(_may_give_probabilities)
    def predict_proba(self, X: Any) -> NDArray[np.floating]:
        rows = self._rows(X)
        probabilities = self._pipeline.probabilities(rows, self._outcomes(rows, exact=True))
        if probabilities is None:
            raise UsageError("This model gives no probabilities. Use predict.")
        order = [self.result_.task.classes.index(name) for name in self._names]
        return np.asarray(probabilities[:, order])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.dict = tags.input_tags.one_d_array = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Without the model's weights, which load again on first use."""
        return {n: value for n, value in super().__getstate__().items() if n != "_pipeline"}

    @cached_property
    def _pipeline(self) -> Pipeline:
        return Pipeline.of_result(self.result_, self.use, self.result_.settings.for_scoring())

    def _rows(self, X: Any) -> list[Row]:
        check_is_fitted(self)
        return with_columns(_table(X), self.result_.task.inputs).rows

    def _outcomes(self, rows: list[Row], exact: bool) -> Outcomes:
        pipeline = self._pipeline if exact else self._pipeline.for_outputs()
        return Outcomes.joined(list(pipeline.batches(rows, scored=False)))


def _table(X: Any) -> Table:
    if isinstance(X, str | PathLike):
        raise UsageError("X must hold one entry for each row. Put a single text in a list.")
    if hasattr(X, "reset_index") and hasattr(X, "columns"):
        X = X.reset_index(drop=True)  # An index is no feature.
    elif not hasattr(X, "columns"):
        X = [_row(entry) for entry in X]
    [table] = stream_table(X, max(1, len(X)) + 1, aligned=True)
    return table


def _row(entry: Any) -> Mapping[str, Any]:
    if isinstance(entry, Mapping):
        return entry
    cells = list(entry) if isinstance(entry, list | tuple | np.ndarray) else [entry]
    return {"text" if len(cells) == 1 else f"text {n}": cell for n, cell in enumerate(cells, 1)}
