"""From a log and a system prompt to the job that `shrink` runs."""

from dataclasses import replace
from os import PathLike, fspath
from typing import Any

from promptshear.config.settings import Settings
from promptshear.config.shrink_options import ShrinkOptions
from promptshear.data.reading import Source, read_table
from promptshear.data.schemas.chat import REPLY, SYSTEM
from promptshear.errors import UsageError
from promptshear.prepare.file_settings import with_file_settings
from promptshear.prepare.job import Job
from promptshear.prepare.request import prepare
from promptshear.prepare.task_record import named_columns
from promptshear.storage.spec import SourceFile
from promptshear.tasks.generation.decoding import OPEN_ENDED_TOKENS

MOST_TEST_ROWS = 12
_NO_REPLY = "-"  # The original prompt's own replies are the references, so the log needs none.
_SERVER = {"url": "base_url", "key_env": "api_key_env", "prices": "prices"}


def prepare_shrinking(log: Source, options: dict[str, Any]) -> Job:
    if stray := sorted(options.keys() - {"model", *ShrinkOptions.__annotations__}):
        raise UsageError(f"shrink has no option {stray[0]!r}. Leave it out.")
    fixed = {"task": "generate", "metric": "same", "label": REPLY, "method": "shrink"}
    settings = Settings.read(with_file_settings(_with_rewriter(options) | fixed))
    table = read_table(log, settings.encoding, set(named_columns(settings)) - {REPLY})
    if settings.system is None and not (table.schema.name == "chat" and table.is_filled(SYSTEM)):
        raise UsageError(f"{table.name} has no system message. Give the prompt with --system.")
    replies = (row.get(REPLY, "").strip() or _NO_REPLY for row in table.rows)
    job = prepare(table.with_column(REPLY, replies), None, None, settings)

    spec, rows, decoding = job.spec, job.spec.rows, job.spec.record.decoding
    assert decoding
    limit = settings.max_tokens or max(decoding.max_tokens, OPEN_ENDED_TOKENS)
    tested = list({group: i for i, group in enumerate(rows.test_groups)}.values())[:MOST_TEST_ROWS]
    kept = {"test": [rows.test[i] for i in tested], "test_groups": [*range(len(tested))]}
    changes = {
        "rows": rows.model_copy(update=kept | {"commonest": None}),
        "record": spec.record.model_copy(
            update={"decoding": decoding.model_copy(update={"max_tokens": limit})}
        ),
        "sources": {"data": SourceFile.of(fspath(log))} if isinstance(log, str | PathLike) else {},
        "notes": [note for note in spec.notes if "test rows" not in note and "Testing" not in note],
    }
    # Likelihoods are compared throughout, so one precision serves for all.
    backends = {role: replace(own, final=own.search) for role, own in job.backends.items()}
    return Job(spec.model_copy(update=changes), backends)


def _with_rewriter(options: dict[str, Any]) -> dict[str, Any]:
    """A server's model rewrites too, but without the tools and request fields of production."""
    if "judge_url" in options and "judge" not in options:
        raise UsageError("--judge-url needs the model's name. Add --judge MODEL.")
    if "base_url" not in options or options.keys() & {"rewriter", "rewriter_url"}:
        return options
    server = {f"rewriter_{name}": options[own] for name, own in _SERVER.items() if own in options}
    return {"rewriter": options["model"], **server, **options}
