"""From the user's rows and settings to a job. No weights load, and no server is called."""

from collections.abc import Mapping
from functools import cache
from os import PathLike, fspath
from typing import cast

from promptshear.config.budget import Budget
from promptshear.config.settings import Settings, method_settings
from promptshear.data.columns import with_columns, with_nested
from promptshear.data.reading import Source, read_table
from promptshear.data.table import Table, loose
from promptshear.errors import UsageError
from promptshear.prepare.backends import Backend, open_backends
from promptshear.prepare.chat_log import with_log_tools
from promptshear.prepare.initial_prompt import initial_prompt
from promptshear.prepare.job import Job, test_is_billed
from promptshear.prepare.own_rewriter import rewrites_itself
from promptshear.prepare.row_filters import scorable
from promptshear.prepare.row_split import split_rows
from promptshear.prepare.task_record import Frame, build_task, conform, frame, named_columns
from promptshear.prompts.template import Prompt
from promptshear.results.result import TaskRecord
from promptshear.storage.spec import RowSplit, SourceFile, Spec
from promptshear.tasks.base import Role, Task
from promptshear.tasks.generation.task import Generation
from promptshear.version import __version__


def prepare(
    data: Source, validation: Source | None, test: Source | None, settings: Settings
) -> Job:
    method_settings(settings)
    if settings.server and settings.cluster:
        raise UsageError("--workers spreads a local model. For a server, set --concurrency.")
    if settings.budget is not None:
        Budget.parse(settings.budget)
    precisions = (settings.dtype, settings.dtype)
    named = named_columns(settings)
    table = data if isinstance(data, Table) else read_table(data, settings.encoding, named)
    settings = with_log_tools(table, settings)
    backends = cache(lambda: open_backends(settings, precisions))
    framed = frame(table, settings, lambda: backends()["target"])
    if framed.settings.task != settings.task:
        backends.cache_clear()  # A generation metric may need models of its own.
    settings = cast(Settings, framed.settings)
    record, model = framed.record, backends()["target"].search
    task = build_task(record, settings, model.info)
    others = [
        None if own is None else _other_table(own, framed, task, settings)
        for own in (validation, test)
    ]
    is_read = task.scoring.reads if isinstance(task, Generation) else lambda _: False
    rows, notes = split_rows(
        framed.table, others[0], others[1], record.columns, settings, bool(record.classes), is_read
    )
    start = initial_prompt(framed, task, rows, model)
    rows = scorable(rows, start, task, model, test_is_billed(backends()))
    sources = {"data": data, "validation": validation, "test": test}
    return new_job(settings, record, framed.table.columns, start, rows, notes, sources, backends())


def new_job(
    settings: Settings,
    record: TaskRecord,
    columns: tuple[str, ...],
    start: Prompt,
    rows: RowSplit,
    notes: list[str],
    sources: Mapping[str, Source | None],
    backends: Mapping[Role, Backend],
) -> Job:
    """Refuses a method that cannot run, before anything is spent on a probe."""
    spec = Spec(
        version=__version__,
        settings=settings,
        record=record,
        columns=columns,
        start=list(start.parts),
        rows=rows,
        sources={
            n: SourceFile.of(fspath(s)) for n, s in sources.items() if isinstance(s, str | PathLike)
        },
        notes=notes,
        precisions=(settings.dtype, settings.dtype),
        rewrites_itself=rewrites_itself(settings),
    )
    job = Job(spec, backends)
    job.method().check()
    return job


def _other_table(source: Source, framed: Frame, task: Task, settings: Settings) -> Table:
    table = conform(read_table(source, settings.encoding, named_columns(settings)), framed.record)
    table = with_nested(table, [settings.group or ""])
    if settings.group and loose(settings.group) in map(loose, table.columns):
        table = with_columns(table, [settings.group])
    task.check(table)
    return table
