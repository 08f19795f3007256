"""A DSPy optimizer that shortens a program's instructions."""

import random
import warnings
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, NamedTuple

from dspy import Example, Module
from dspy.teleprompt import Teleprompter
from dspy.utils.exceptions import AdapterParseError

from promptshear.config.budget import Budget
from promptshear.config.settings import Settings, method_settings
from promptshear.errors import UsageError
from promptshear.integrations.dspy_program import TOKENS_PER_CALL, ProgramModel, ProgramTask
from promptshear.loop.driver import Driver
from promptshear.loop.evaluator import Evaluator
from promptshear.loop.search import search_and_select
from promptshear.prepare.planning import Stages
from promptshear.prompts.template import Prompt
from promptshear.prompts.units import shorten
from promptshear.search.problem import Costs, Limits, Problem
from promptshear.search.registry import METHODS
from promptshear.storage.store import Store

_LEAST_PASSES = 10  # A budget pays for this many prompts on the rows that judge them.
_LEAST_ROWS = 4
_MOST_ROWS = 200
_FINALISTS = 3


class Shearing(NamedTuple):
    """One predictor's change. The scores are on the examples that chose it, so they lean high."""

    before: str
    after: str
    score_before: float
    score_after: float
    examples: int
    calls: int


class PromptShear(Teleprompter):
    """Prunes each predictor's instructions in turn, judged by `metric` on the whole program.

    The program runs with its own LM, adapter and demonstrations, at most `max_metric_calls` times
    in all. The compiled program's `shearings` say what changed, by predictor.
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
    ) -> None:
        if unit not in ("sentence", "word"):
            raise UsageError(f"There is no unit {unit!r}. Choose 'sentence' or 'word'.")
        self.metric = metric
        self.max_metric_calls = max_metric_calls
        self.settings = Settings.read(
            {"model": "dspy", "method": method, "tolerance": tolerance, "seed": seed}
            | {"concurrency": num_threads, "readable": unit == "sentence"}
            | {"unit": "word" if unit == "word" else None}
        )
        method_settings(self.settings)

    def compile(
        self,
        student: Module,
        *,
        trainset: Sequence[Example],
        teacher: Module | None = None,
        valset: Sequence[Example] | None = None,
    ) -> Module:
        """A copy of `student`. `valset` chooses among the finalists; `teacher` is not used."""
        program = student.deepcopy()
        names = [name for name, _ in program.named_predictors()]
        if not names or not trainset:
            raise UsageError("Give a program with a predictor, and a trainset with examples.")
        calls = self.max_metric_calls // len(names)
        if calls < _LEAST_PASSES * _LEAST_ROWS:
            least = _LEAST_PASSES * _LEAST_ROWS * len(names)
            raise UsageError(f"max_metric_calls is too small to search. Give at least {least}.")
        shearings = {}
        for name in names:
            examples = [*trainset, *(valset or ())]
            model = ProgramModel(program, name, examples, self.metric, self.settings.concurrency)
            with (
                TemporaryDirectory() as folder,
                closing(Store.open(Path(folder), create={"job": "{}"})) as store,
            ):
                budget = Budget(amount=calls * TOKENS_PER_CALL, unit="tokens")
                evaluator = Evaluator(store, {"target": model}, budget, 0)
                shearings[name] = self._shear(model, len(trainset), calls, evaluator)
            program = model.with_instructions(shearings[name].after)
        program.shearings, program._compiled = shearings, True
        return program

    def _shear(
        self, model: ProgramModel, trained: int, calls: int, evaluator: Evaluator
    ) -> Shearing:
        settings, rng = self.settings, random.Random(self.settings.seed)
        search, validation = range(trained), range(trained, len(model.examples))
        most = min(calls // _LEAST_PASSES, _MOST_ROWS)
        rows, selecting = (rng.sample(own, min(most, len(own))) for own in (search, validation))
        problem = Problem(
            start=Prompt.parse(model.instructions, ()),
            task=ProgramTask(),
            table=[{"example": str(number)} for number in range(len(model.examples))],
            rows=rows,
            columns=(),
            model=model,
            limits=Limits(
                settings.unit, settings.readable, written_by_user=True, may_demonstrate=False
            ),
            costs=Costs(TOKENS_PER_CALL, pass_rows=len(rows)),
        )
        method = METHODS[settings.method](problem, method_settings(settings), rng)
        method.check()
        searching = 1 - ((_FINALISTS + 1) * len(selecting) or len(rows)) / calls
        best, scores, _ = search_and_select(
            method,
            Driver(problem, evaluator, 0.0, lambda _: None),
            Stages(searching, 1.0, 1.0, most),
            selecting,
            settings.tolerance,
            lambda _, ceiling: setattr(evaluator, "ceiling", ceiling),
        )
        _report_failures(model.failures, evaluator.usage.calls)
        if scores[best] == scores[problem.start] == 0:  # Where nothing works, no cut is proven.
            best = problem.start
        return Shearing(
            before=problem.start.text,
            after=replace(model, program=model.with_instructions(best.text)).instructions,
            score_before=scores[problem.start],
            score_after=scores[best],
            examples=len(selecting or rows),
            calls=evaluator.usage.calls,
        )


def _report_failures(failures: Sequence[Exception], calls: int) -> None:
    if not failures:
        return
    last = failures[-1]
    if len(failures) == calls and not any(isinstance(f, AdapterParseError) for f in failures):
        raise last  # The program or the metric is broken, and its traceback shows where.
    reason = f"{type(last).__name__}: {shorten(' '.join(str(last).split()), 200)}"
    warnings.warn(
        f"{len(failures):,} of {calls:,} calls failed, and scored 0. The last: {reason}",
        stacklevel=4,
    )
