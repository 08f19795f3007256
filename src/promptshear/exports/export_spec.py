"""What every export starts from."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from promptshear.data.table import Row
from promptshear.errors import UsageError
from promptshear.models.base import Complete
from promptshear.models.server.settings import Dialect, ServerSettings
from promptshear.models.server.wire import Json, Writer
from promptshear.prompts.template import HISTORY, Prompt
from promptshear.results.result import Choice, Result, WrittenInput
from promptshear.tasks.classification.readout import Readout

LOCAL_SERVER = "http://localhost:8000/v1"


@dataclass(frozen=True)
class ExportSpec:
    result: Result
    prompt: Prompt
    readout: Readout | None = None
    rows: Sequence[Row] = ()  # The held-out ones, for a format that carries tests.
    written: Sequence[WrittenInput] = ()  # The last of `rows`, where a model wrote them.

    @classmethod
    def pick(cls, result: Result, use: Choice | None, point: int | None) -> ExportSpec:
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
        """Each role with its text, as they were scored, and with the values of `--var` in."""
        layout = self.result.task.layout
        return [(role, layout.with_constants(own)) for role, own in layout.messages(self.prompt)]

    @property
    def has_code(self) -> bool:
        return any(own.code for _, own in self.messages)

    def with_placeholders(self, message: Prompt) -> str:
        """Its text as it is sent, with placeholders and code as the user spells them."""
        files = self.result.task.prompt_files

        def spelt(column: str) -> str:
            own = [file for file in files if column in file.prompt.slots] or files
            return own[0].spellings(column)[0]

        parts = message.parts
        return "".join(spelt(p.text) if files and p.kind == "slot" else p.shown for p in parts)

    @property
    def is_ranked(self) -> bool:
        return self.readout is not None or self.result.task.answer == "ranked"

    @property
    def writer(self) -> Writer:
        """For a local model, that of a usual server with the same settings."""
        model, server = self.result.model, self.result.settings.server
        if server is None:
            thinks = model.chat and _may_think(model.name)
            options: Json = {"chat_template_kwargs": {"enable_thinking": False}} if thinks else {}
            options |= {"tools": tools} if (tools := self.result.settings.tools) else {}
            server = ServerSettings(base_url=LOCAL_SERVER, chat=model.chat, options=options)
        return Writer(model.name, server, model.dialect or Dialect())

    @property
    def question(self) -> Complete:
        task = self.result.task
        if how := task.decoding:
            return Complete(how.max_tokens, how.stop, how.temperature, how.top_k)
        return Complete(task.reply_tokens or (self.result.model.dialect or Dialect()).reply_tokens)

    def reply_body(self) -> Json:
        """The request for a reply, with its `messages` or `prompt` still empty."""
        writer = self.writer
        body = writer.completion((), self.question).body
        if "seed" not in writer.settings.options:  # A run seeds each row's sample apart.
            body.pop("seed", None)
        return body

    def joined(self, texts: Sequence[str]) -> str:
        """The messages' texts as the one text that a model without a chat template reads."""
        if any(role == HISTORY for role, _ in self.messages):
            raise UsageError(
                "This run joins each row's own messages into one text, which a template cannot "
                "do. Use --format python."
            )
        return "\n\n".join(texts)

    def require_one_sample(self) -> None:
        if (how := self.result.task.decoding) and how.best_of > 1:
            raise UsageError(
                "This run picks among samples with its metric, which an export cannot carry. Apply "
                "it with `promptshear predict`, or export the prompt with --format text."
            )


def as_json(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"


def _may_think(model: str) -> bool:
    """Local runs turn thinking off. Some clients refuse that field, so it is sent only at need."""
    folder = Path(model)
    with suppress(ImportError, OSError, ValueError):
        if not folder.is_dir():
            from huggingface_hub import hf_hub_download

            folder = Path(hf_hub_download(model, "config.json", local_files_only=True)).parent
        files = [*folder.glob("chat_template.*"), *folder.glob("tokenizer_config.json")]
        return not files or any(b"enable_thinking" in file.read_bytes() for file in files)
    return True
