"""A DSPy program as a back end: given instructions and an example, it answers with the metric."""

import math
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextvars import copy_context
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from dspy import Example, Module
from dspy.utils.exceptions import LMError, LMInvalidRequestError

from promptshear.data.table import Row
from promptshear.errors import UsageError
from promptshear.models.base import Batch, Complete, Delivery, ModelInfo, Query, Usage
from promptshear.models.server.dispatch import dispatch
from promptshear.prompts.template import Part, Prompt
from promptshear.tasks.base import Ask, Layout, Outcomes, Task
from promptshear.tasks.generation.search_plans import search_plan
from promptshear.tasks.search_plan import SearchPlan

# Methods plan in tokens. At one price that dwarfs any instruction, they plan in calls.
TOKENS_PER_CALL = 1_000_000


@dataclass(frozen=True)
class ProgramTask(Task):
    inputs, column, classes, labels = ("example",), None, (), ()
    metric: str = "metric"
    layout: Layout = Layout(Prompt((Part("example", "slot"),)))  # noqa: RUF009

    def answer(self, row: Row) -> None:
        """The program has demonstrations of its own."""

    def query(self, prompt: Prompt, row: Row) -> Query:
        return Query(self.layout.chat(prompt, row), Complete(1))

    def measure(self, prompts: Sequence[Prompt], rows: Sequence[Row], ask: Ask) -> list[Outcomes]:
        scores = ask("target", [self.query(prompt, row) for prompt in prompts for row in rows])
        by_prompt = np.array(scores, float).reshape(len(prompts), len(rows))
        return [Outcomes(values, np.full(len(rows), "", object)) for values in by_prompt]

    def search_plan(self, readable: bool, length: int) -> SearchPlan:
        return search_plan(readable, length)


@dataclass(frozen=True)
class _Batch:
    limit: Usage
    expected: Usage
    run: Callable[[], Iterator[Delivery]]


@dataclass(frozen=True)
class ProgramModel:
    program: Module
    predictor: str  # Whose instructions vary.
    examples: Sequence[Example]
    metric: Callable[..., Any]
    threads: int
    failures: list[Exception] = field(default_factory=list)

    @property
    def info(self) -> ModelInfo:
        return ModelInfo(self.predictor, self.predictor, "server", "words", billed=True)

    @property
    def instructions(self) -> str:
        return str(dict(self.program.named_predictors())[self.predictor].signature.instructions)

    def with_instructions(self, text: str) -> Module:
        program = self.program.deepcopy()
        predictor = dict(program.named_predictors())[self.predictor]
        predictor.signature = predictor.signature.with_instructions(text)
        return program

    def split(self, text: str) -> list[str]:
        return re.findall(r"\s*\S+|\s+", text)

    def length(self, text: str) -> int:
        return len(text.split())

    def is_plain(self, text: str) -> bool:
        return True

    def release(self) -> None:
        """DSPy holds the model."""

    def prepare(self, queries: Sequence[Query]) -> Batch:
        context = copy_context()  # Carries `dspy.context` into the threads.

        def ask(index: int, _: threading.Event) -> Iterator[Delivery]:
            *system, user = queries[index].chat
            instructions = "".join(message.text for message in system)
            score = context.copy().run(self._score, instructions, self.examples[int(user.text)])
            yield Delivery({index: np.array([score])}, Usage(TOKENS_PER_CALL, calls=1))

        cost = Usage(TOKENS_PER_CALL * len(queries), calls=len(queries))
        return _Batch(cost, cost, lambda: dispatch(ask, range(len(queries)), self.threads))

    def _score(self, instructions: str, example: Example) -> float:
        """A failure on one example scores 0. An outage says nothing of a prompt, so is raised."""
        try:
            prediction = self.with_instructions(instructions)(**example.inputs())
            score = self.metric(example, prediction)
        except Exception as error:
            if isinstance(error, LMError) and not isinstance(error, LMInvalidRequestError):
                raise
            self.failures.append(error)
            return 0.0
        if not hasattr(score, "__float__") or not math.isfinite(score):
            raise UsageError(f"The metric returned {score!r}. Make it return a number or a bool.")
        return float(score)
