"""A spec with its models open: all that a run needs, and nothing that changes during it."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from promptshear.config.settings import method_settings
from promptshear.data.table import Row
from promptshear.errors import UsageError
from promptshear.models.base import Model, Usage
from promptshear.models.program import ProgramModel
from promptshear.models.server.settings import ServerSettings
from promptshear.prepare.answer_mode import wanted_answer
from promptshear.prepare.backends import Backend, open_backends
from promptshear.prepare.own_rewriter import own_rewriter
from promptshear.prepare.row_filters import characters, estimated_spare, spare_tokens
from promptshear.prepare.task_record import build_task
from promptshear.prompts.template import MASK, Prompt
from promptshear.search.method import Method
from promptshear.search.problem import Costs, Limits, Problem
from promptshear.search.registry import METHODS
from promptshear.storage.spec import Spec
from promptshear.tasks.base import Role, Task

_SAMPLE_ROWS = 100


@dataclass(frozen=True)
class Job:
    spec: Spec
    backends: Mapping[Role, Backend]

    @classmethod
    def open(cls, spec: Spec, objects: Mapping[str, str] = {}) -> Job:
        """A stored job, on the models that it began with. `objects` were given in Python."""
        spec = spec.model_copy(update={"settings": spec.settings.with_objects(objects)})
        backends = open_backends(spec.settings, spec.precisions, spec.dialects)
        for role, backend in backends.items():
            if spec.identities.get(role, backend.identity) != backend.identity:
                raise UsageError(
                    f"The model {backend.search.info.name} has changed since the run began, so "
                    "the stored scores no longer hold. Restore it, or start a new run."
                )
        if spec.fast_length is not None:
            model: Any = backends["target"].search
            model.info = replace(
                model.info, fast_length=spec.fast_length, shares_stems=spec.shares_stems
            )
        return cls(spec, backends)

    @property
    def target(self) -> Backend:
        return self.backends["target"]

    @property
    def program(self) -> ProgramModel | None:
        model = self.target.search
        return model if isinstance(model, ProgramModel) else None

    @property
    def servers(self) -> list[ServerSettings]:
        return [backend.server for backend in self.backends.values() if backend.server]

    @property
    def test_is_billed(self) -> bool:
        return test_is_billed(self.backends)

    @property
    def asks_for_ranking(self) -> bool:
        return wanted_answer(self.spec.settings, self.target.search.info) == "ranked"

    def models(self, *, final: bool = False) -> dict[Role, Model]:
        models = {role: b.final if final else b.search for role, b in self.backends.items()}
        if self.spec.rewrites_itself:
            models["rewriter"] = own_rewriter(self.target)
        return models

    def search_rows(self, count: int) -> list[Row]:
        return [self.spec.rows.table[row] for row in self.spec.rows.search[:count]]

    @cached_property
    def task(self) -> Task:
        return build_task(self.spec.record, self.spec.settings, self.target.search.info)

    @cached_property
    def start(self) -> Prompt:
        return Prompt(tuple(self.spec.start))

    @cached_property
    def problem(self) -> Problem:
        settings, rows, model = self.spec.settings, self.spec.rows, self.target.search
        sample = self.search_rows(_SAMPLE_ROWS)
        tokens = self.cost(self.start, sample).tokens
        tokens -= model.length(self.start.bare) * model.info.shares_prefixes
        own = sum(model.length(row[name]) for row in sample for name in self.task.inputs)
        rewriter = self.models().get("rewriter")
        limits = Limits(
            unit=settings.unit,
            readable=settings.readable or settings.system is not None,
            written_by_user=settings.prompt is not None or settings.system is not None,
            may_demonstrate=settings.shots != 0
            and (settings.system is None or bool(settings.shots))
            and not self.start.begins_reply,
            has_rewriter=rewriter is not None,
            rewriter_context=rewriter.info.context if rewriter else None,
            max_length=settings.max_length,
            room=self._room(),
        )
        costs = Costs(max(1.0, tokens / len(sample)), own / len(sample))
        columns = (*self.spec.columns, MASK)
        return Problem(
            self.start,
            self.task,
            rows.table,
            rows.search,
            columns,
            model,
            limits,
            costs,
            rows.groups,
        )

    def method(
        self, earlier: Sequence[Prompt] = (), pass_rows: int = 200, growth: int | None = None
    ) -> Method:
        """`growth` is how much longer than the start a prompt may be, for the budget's sake."""
        settings, problem = self.spec.settings, self.problem
        rooms = [problem.limits.room, growth and problem.length(self.start) + growth]
        limits = problem.limits._replace(
            room=min((n for n in rooms if n is not None), default=None)
        )
        costs = problem.costs._replace(pass_rows=pass_rows)
        problem = replace(problem, limits=limits, costs=costs, earlier=earlier)
        return METHODS[settings.method](
            problem, method_settings(settings), random.Random(settings.seed)
        )

    def cost(self, prompt: Prompt, rows: Sequence[Row]) -> Usage:
        """What one prompt on the rows will probably cost, with any samples and judges."""
        asked = self.task.likely_queries(prompt, rows).items()
        return sum((self.backends[r].search.prepare(own).expected for r, own in asked), Usage())

    def _room(self) -> int | None:
        """The longest prompt that fits the context. Test rows have no say, not even by length."""
        model, split, inputs = self.target.search, self.spec.rows, self.task.inputs
        if model.info.context is None:
            return None
        rows = [split.table[row] for row in (*split.search, *split.validation)]
        if model.info.billed:
            longest = max(rows, key=lambda row: characters(row, inputs))
            spare = int(max(0, estimated_spare(model, self.task, self.start, longest)) / 2)
        else:
            longest = max(rows, key=lambda row: sum(model.length(row[name]) for name in inputs))
            spare = spare_tokens(model, self.task, self.start, longest)
        return model.length(self.start.bare) + spare


def test_is_billed(backends: Mapping[Role, Backend]) -> bool:
    return any(own.search.info.billed for role, own in backends.items() if role != "rewriter")
