"""What every export starts from."""

from collections.abc import Sequence
from dataclasses import dataclass

from promptshear.data.table import Row
from promptshear.errors import UsageError
from promptshear.models.base import Complete, Message
from promptshear.models.server.settings import Dialect, ServerSettings
from promptshear.models.server.wire import Json, Writer
from promptshear.prompts.template import Prompt, Span
from promptshear.results.result import Choice, Result
from promptshear.tasks.classification.readout import Readout


@dataclass(frozen=True)
class ExportSpec:
    result: Result
    prompt: Prompt
    readout: Readout | None = None
    rows: Sequence[Row] = ()  # The held-out ones, for a format that carries tests.

    @classmethod
    def pick(cls, result: Result, use: Choice | None, point: int | None) -> "ExportSpec":
        """A named result, or a point on the front, counted from 1 for the shortest."""
        if point is None:
            entry = result.entry(use)
            return cls(result, entry.template, entry.readout)
        if not 1 <= point <= len(result.front):
            unit = result.model.length_unit
            known = [f"{n} ({p.length:,} {unit})" for n, p in enumerate(result.front, 1)]
            raise UsageError(
                f"This run's front has no point {point}. Choose from "
                f"{', '.join([*known, '--use best'])}."
            )
        return cls(result, result.front[point - 1].template)

    @property
    def messages(self) -> list[tuple[str, Prompt]]:
        """Each role with its text, as they were scored."""
        return self.result.task.layout.messages(self.prompt)

    def request(self, server: ServerSettings, dialect: Dialect, *, scores: bool) -> Json:
        """The fields that `predict` sends with the text, for label `scores` or for a reply."""
        writer = Writer(self.result.model.name, server, dialect)
        chat = (Message("user", (Span(""),)),)
        question = Complete(self.result.task.reply_tokens or dialect.reply_tokens)
        if how := self.result.task.decoding:
            question = Complete(how.max_tokens, how.stop, how.temperature, how.top_k)
        body = (writer.scoring(chat) if scores else writer.completion(chat, question)).body
        if "seed" not in server.options:  # A run seeds each row's sample apart.
            body.pop("seed", None)
        return {name: value for name, value in body.items() if name not in ("messages", "prompt")}
