"""A spec made ready to run: its models, its task, and the problem that a method is given."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

from promptshear.config.settings import Settings, explained
from promptshear.data.table import Row
from promptshear.errors import UsageError
from promptshear.messages import listed, quoted
from promptshear.models.base import Attribute, Chat, LikelyWords, Model, Precision, ScoreText, Usage
from promptshear.models.server.probe import probe_limit
from promptshear.models.server.settings import ServerSettings
from promptshear.prepare.backends import Backend
from promptshear.prepare.row_filters import characters, estimated_spare, spare_tokens
from promptshear.prepare.task import build_task
from promptshear.prompts.template import MASK, Prompt
from promptshear.search.method import Method, MethodSettings
from promptshear.search.problem import Problem
from promptshear.search.registry import METHODS
from promptshear.storage.spec import Spec
from promptshear.tasks.base import SCORER_ROLES, Role, Task
from promptshear.tasks.classification.task import Classification
from promptshear.tasks.generation.task import Generation

# On a server a prompt may grow only this much: its test is paid for out of the same budget.
GROWTH = 1.25
GROWTH_WORDS = 10
_SAMPLE_ROWS = 100


@dataclass(frozen=True)
class Workbench:
    spec: Spec
    backends: dict[Role, Backend]

    @classmethod
    def open(cls, spec: Spec) -> "Workbench":
        settings = spec.settings
        target = Backend.open(
            settings.model,
            settings.server,
            spec.dialects.get("target"),
            spec.precisions,
            settings.chat_template,
            cluster=settings.cluster,
        )
        backends: dict[Role, Backend] = {"target": target}
        for role, (name, server) in settings.helpers.items():
            same = name == settings.model and not (server or target.server)
            backends[role] = (
                target
                if same and settings.chat_template and role not in SCORER_ROLES
                else Backend.open(name, server, spec.dialects.get(role), spec.precisions, role=role)
            )
        for role, backend in backends.items():
            if spec.identities.get(role, backend.identity) != backend.identity:
                raise UsageError(
                    f"The model {backend.search.info.name} has changed since the run began, so "
                    "the stored scores no longer hold. Restore it, or start a new run."
                )
        return cls(spec, backends)

    def probed(self) -> "Workbench":
        """Ask each server what it really returns, and fix the models for the whole run."""
        backends, usage = {}, Usage()
        for role, backend in self.backends.items():
            asked = (self._sample_chats, self.task.labels) if role == "target" else ()
            backends[role], cost = backend.probed(*asked)
            usage += cost
        target = backends["target"]
        precisions = (target.search.info.precision, target.final.info.precision)
        fixed = {
            "precisions": self.spec.precisions
            if target.server
            else cast(tuple[Precision, Precision], precisions),
            "identities": {role: backend.identity for role, backend in backends.items()},
            "dialects": {role: b.dialect for role, b in backends.items() if b.dialect},
            "probing": usage,
        }
        return Workbench(self.spec.model_copy(update=fixed), backends)

    def probing_limit(self) -> Usage:
        return sum(
            (
                probe_limit(backend.server, self._sample_chats if role == "target" else ())
                for role, backend in self.backends.items()
                if backend.server
            ),
            Usage(),
        )

    @property
    def target(self) -> Backend:
        return self.backends["target"]

    @property
    def servers(self) -> list[ServerSettings]:
        return [backend.server for backend in self.backends.values() if backend.server]

    @property
    def test_is_billed(self) -> bool:
        return any(b.server for role, b in self.backends.items() if role != "rewriter")

    @property
    def has_readout(self) -> bool:
        exact = self.target.search.info.exact_scores
        return exact and isinstance(self.task, Classification) and self.task.has_probabilities

    def models(self, *, final: bool = False) -> dict[Role, Model]:
        return {role: b.final if final else b.search for role, b in self.backends.items()}

    @cached_property
    def task(self) -> Task:
        return build_task(self.spec.record, self.spec.settings, self.target.reply_tokens)

    @cached_property
    def start(self) -> Prompt:
        return Prompt(tuple(self.spec.start))

    @cached_property
    def problem(self) -> Problem:
        rows = [self.spec.table[row] for row in self.spec.search[:_SAMPLE_ROWS]]
        tokens = self.cost(self.start, rows).tokens
        if not self.target.pays_for_prefixes:
            tokens -= self.target.search.length(self.start.bare)
        own = sum(
            self.target.search.length(row[n]) for row in rows for n in self.spec.record.inputs
        )
        return replace(
            self.problem_for(self.start),
            room=self._room(),
            row_tokens=max(1.0, tokens / len(rows)),
            input_tokens=own / len(rows),
        )

    def problem_for(self, start: Prompt) -> Problem:
        """Without the figures that depend on a finished starting prompt."""
        spec, settings, info = self.spec, self.spec.settings, self.target.search.info
        readable = settings.readable or settings.system is not None
        tokenless = info.length_unit == "words" and not readable
        return Problem(
            start=start,
            task=self.task,
            table=spec.table,
            rows=spec.search,
            inputs=spec.record.inputs,
            label=spec.record.label,
            columns=(*spec.columns, MASK),
            tokenizer=self.target.search,
            unit=settings.unit or ("word" if tokenless else None),
            readable=readable,
            written_by_user=settings.prompt is not None or settings.system is not None,
            may_demonstrate=settings.shots != 0
            and (settings.system is None or bool(settings.shots)),
            max_length=settings.max_length,
            shares_prefixes=not self.target.pays_for_prefixes,
            is_chat=info.chat,
            is_masked=info.masked,
            has_gradients=Attribute in info.questions and bool(self.task.labels),
            has_vocabulary=LikelyWords in info.questions and bool(self.task.labels),
            has_rewriter="rewriter" in self.backends,
            has_surrogates=ScoreText in info.questions and not self.task.labels,
        )

    def method(self, earlier: Sequence[Prompt] = (), pass_rows: int = 200) -> Method:
        settings = self.spec.settings
        problem = replace(self.problem, earlier=earlier, pass_rows=pass_rows)
        kind = METHODS[settings.method]
        return kind(problem, method_settings(settings), random.Random(settings.seed))

    def cost(self, prompt: Prompt, rows: Sequence[Row], scored: bool = True) -> Usage:
        """What one prompt on the rows will probably cost. If `scored`, samples and judges count."""
        if scored and isinstance(self.task, Generation):
            asked = self.task.likely_queries(prompt, rows).items()
            return sum((self.backends[r].search.prepare(own).expected for r, own in asked), Usage())
        queries = [self.task.query(prompt, row) for row in rows]
        return self.target.search.prepare(queries).expected

    @property
    def _sample_chats(self) -> list[Chat]:
        """Of short rows, since the server's context is not known yet."""
        rows = [self.spec.table[row] for row in self.spec.search[:6]]
        rows.sort(key=lambda row: characters(row, self.spec.record.inputs))
        return [self.task.layout.chat(self.start, row) for row in rows[:3]]

    def _room(self) -> int | None:
        """How long a prompt may grow. Test rows have no say, not even by their length."""
        model, spec = self.target.search, self.spec
        length = model.length(self.start.bare)
        rows = [spec.table[row] for row in (*spec.search, *spec.validation)]
        if model.info.billed:
            longest = max(rows, key=lambda row: characters(row, spec.record.inputs))
            words = max(0, estimated_spare(model, self.task, self.start, longest)) / 2
            return int(min(round(GROWTH * length) + GROWTH_WORDS, length + words))
        if model.info.context is None:
            return None
        longest = max(rows, key=lambda row: sum(model.length(row[n]) for n in spec.record.inputs))
        return length + spare_tokens(model, self.task, self.start, longest)


def method_settings(settings: Settings) -> MethodSettings:
    if settings.method not in METHODS:
        raise UsageError(
            f"There is no method {quoted(settings.method)}. Choose from {listed(list(METHODS))}."
        )
    schema = METHODS[settings.method].Settings
    with explained(schema, f"{settings.method} setting"):
        return schema.model_validate({n.replace("-", "_"): v for n, v in settings.set.items()})
