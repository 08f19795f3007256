"""A DSPy optimizer: the program's instructions are the named texts of a pipeline."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple, cast

from dspy import Example, Module
from dspy.teleprompt import Teleprompter
from dspy.utils.exceptions import AdapterParseError, LMError, LMInvalidRequestError

from promptshear.config.in_memory import named_function, named_program
from promptshear.config.settings import Settings, method_settings
from promptshear.errors import RunStoppedError, UsageError
from promptshear.loop.lifecycle import search_only
from promptshear.models.user_code import described
from promptshear.prepare.program import prepare_program
from promptshear.prompts.program_texts import as_texts

_LEAST_CALLS = 40
_MOST_FIRST_FAILURES = 20  # With no success among them, the program or the metric is broken.


class Shearing(NamedTuple):
    """One predictor's change. The other figures are the whole program's.

    The scores are on the examples that chose the instructions, so they lean high.
    """

    before: str
    after: str
    score_before: float
    score_after: float
    examples: int
    calls: int


class PromptShear(Teleprompter):
    """Edits the predictors' instructions together, judged by `metric` on the whole program.

    The program runs with its own LM, adapter and demonstrations, at most `max_metric_calls` times
    in all. `options` are those of `promptshear.optimize`, such as a `rewriter`, which adds text.
    The compiled program's `shearings` say what changed, by predictor.
    """

    def __init__(
        self,
        metric: Callable[..., Any],
        *,
        max_metric_calls: int = 1000,
        method: str = "auto",
        unit: Literal["sentence", "word"] = "sentence",
        tolerance: float | None = None,
        num_threads: int = 8,
        seed: int = 0,
        **options: Any,
    ) -> None:
        if unit not in ("sentence", "word"):
            raise UsageError(f"There is no unit {unit!r}. Choose 'sentence' or 'word'.")
        self.metric = metric
        self.max_metric_calls = max_metric_calls
        self.options = {
            "method": method,
            "tolerance": tolerance,
            "seed": seed,
            "concurrency": num_threads,
            "readable": unit == "sentence",
            "unit": "word" if unit == "word" else None,
            **options,
        }
        method_settings(Settings.read(self.options | {"model": "dspy"}))

    def compile(
        self,
        student: Module,
        *,
        trainset: Sequence[Example],
        teacher: Module | None = None,
        valset: Sequence[Example] | None = None,
    ) -> Module:
        """A copy of `student`. `valset` chooses among the finalists; `teacher` is not used."""
        before = _instructions(student)
        if not before or not trainset:
            raise UsageError("Give a program with a predictor, and a trainset with examples.")
        if self.max_metric_calls < _LEAST_CALLS:
            raise UsageError(
                f"max_metric_calls is too small to search. Give at least {_LEAST_CALLS}."
            )
        trial, labels = _Trial(student, self.metric), list(trainset[0].labels().keys())
        options = {
            "model": named_program(trial.run),
            "metric": named_function(trial.score),
            "budget": f"{self.max_metric_calls}-calls",
            "label": labels[0] if len(labels) == 1 else None,
        }
        settings = Settings.read(self.options | options)
        job = prepare_program(trainset, valset or None, None, before, settings, holds_out=False)
        try:
            best, scores, outcomes = search_only(job)
        except RunStoppedError as error:
            raise error.__cause__ or error from None
        trial.report_failures()
        if not any(scores.values()):  # Where nothing works, no edit is proven.
            best = job.start
        program = _with_instructions(student, cast(dict[str, str], as_texts(best)))
        figures = [scores.get(own, math.nan) for own in (job.start, best)]
        program.shearings = {
            name: Shearing(
                before[name], after, figures[0], figures[1], len(outcomes or ()), len(trial.runs)
            )
            for name, after in _instructions(program).items()
        }
        program._compiled = True
        return program


@dataclass(frozen=True)
class _Trial:
    """As in DSPy, a failure on one example scores 0. An outage says nothing of a prompt."""

    student: Module
    metric: Callable[..., Any]
    runs: list[Example] = field(default_factory=list)
    failures: list[Exception] = field(default_factory=list)
    successes: list[Example] = field(default_factory=list)

    def run(self, texts: Mapping[str, str], example: Example) -> Any:
        self.runs.append(example)
        return self._tried(lambda: _with_instructions(self.student, texts)(**example.inputs()))

    def score(self, output: Any, example: Example) -> tuple[Any, Any]:
        if not isinstance(output, Exception):
            output = self._tried(partial(self.metric, example, output))
        if isinstance(output, Exception):
            if len(self.failures) >= _MOST_FIRST_FAILURES and self._is_broken:
                raise output
            return 0, described(output)
        self.successes.append(example)
        return output, getattr(output, "feedback", None)

    def report_failures(self) -> None:
        failures, calls = self.failures, len(self.runs)
        if not failures:
            return
        if self._is_broken:
            raise failures[-1]  # Its traceback shows where.
        warnings.warn(
            f"{len(failures):,} of {calls:,} calls failed, and scored 0. The last: "
            f"{described(failures[-1])}",
            stacklevel=3,
        )

    @property
    def _is_broken(self) -> bool:
        """A reply that does not parse is the prompt's fault, which an edit may mend."""
        return not (self.successes or any(isinstance(f, AdapterParseError) for f in self.failures))

    def _tried(self, call: Callable[[], Any]) -> Any:
        try:
            return call()
        except Exception as error:
            if isinstance(error, LMError) and not isinstance(error, LMInvalidRequestError):
                raise
            self.failures.append(error)
            return error


def _instructions(program: Module) -> dict[str, str]:
    return {name: own.signature.instructions for name, own in program.named_predictors()}


def _with_instructions(student: Module, texts: Mapping[str, str]) -> Module:
    program = student.deepcopy()
    for name, predictor in program.named_predictors():
        predictor.signature = predictor.signature.with_instructions(texts[name])
    return program
