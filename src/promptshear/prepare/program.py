"""From a user's function, its prompt and its rows to a job. The function is not called."""

import random
from dataclasses import replace

from promptshear.config.budget import Budget
from promptshear.config.in_memory import is_in_memory, object_of
from promptshear.config.settings import Settings, method_settings
from promptshear.data.columns import Columns, is_id, with_columns
from promptshear.data.file_style import style_of
from promptshear.data.groups import input_key
from promptshear.data.limits import check_prompt_length
from promptshear.data.original_rows import ORIGINAL, OriginalRows
from promptshear.data.reading import Source
from promptshear.data.table import Table, loose
from promptshear.data.unusable import usable_rows
from promptshear.errors import UsageError
from promptshear.prepare import generation
from promptshear.prepare.answer_kinds import answer_kind
from promptshear.prepare.backends import open_backends
from promptshear.prepare.job import Job
from promptshear.prepare.program_planning import most_test_rows
from promptshear.prepare.request import new_job
from promptshear.prepare.row_filters import scorable
from promptshear.prepare.row_split import split_rows
from promptshear.prepare.task_record import build_task
from promptshear.prompts.program_texts import as_file, as_prompt
from promptshear.results.result import TaskRecord
from promptshear.storage.spec import RowSplit
from promptshear.tasks.generation.decoding import Decoding

# A program calls its own models, in its own way.
_MODEL_OPTIONS = (
    *("system", "template", "var", "tools", "chat_template", "label_words", "answer", "shots"),
    *("max_tokens", "stop", "temperature", "top_k", "best_of", "workers", "ray_address"),
    *("base_url", "api_key_env", "request_options", "prices"),
)
_LABEL_NAMES = (*generation.REFERENCE_NAMES, "label", "target", "category", "class", "intent")


def prepare_program(
    data: Source,
    validation: Source | None,
    test: Source | None,
    texts: object,
    settings: Settings,
    holds_out: bool = True,
) -> Job:
    """`settings.model` names the program. Unless it `holds_out` rows, the job has no test."""
    method_settings(settings)
    start = as_prompt(texts)
    check_prompt_length(start.text)
    settings = _checked(settings).model_copy(update={"prompt": as_file(start)})
    budget = None if settings.budget is None else Budget.parse(settings.budget, for_program=True)
    originals: OriginalRows = object_of(settings.model, "program").rows
    table = originals.read(data, settings.encoding)
    others = [
        None if own is None else originals.read(own, settings.encoding)
        for own in (validation, test)
    ]
    table, record = _record(table, settings)
    update = {"program_start": list(start.parts), "prompt_style": style_of(texts)}
    record = record.model_copy(update=update)
    task = build_task(record, settings)
    table = _usable(table, record, settings)
    others = [own and _usable(own, record, settings) for own in others]
    for own in filter(None, (table, *others)):
        task.check(own)
    backends = open_backends(settings, (settings.dtype, settings.dtype))
    if holds_out:
        rows, notes = split_rows(
            table,
            others[0],
            others[1],
            record.columns,
            settings,
            stratify=False,
            is_read=lambda _: True,
            most_tested=most_test_rows(budget),
        )
        rows = scorable(rows, start, task, backends["target"].search, test_is_billed=False)
    else:
        rows, notes = _without_test(table, others[0], settings.seed), []
    sources = {"data": data, "validation": validation, "test": test}
    return new_job(settings, record, (), start, rows, notes, sources, backends)


def take_rows_again(job: Job, rows: Source | None) -> None:
    """A stored job's rows that are not plain JSON are given again, as its functions are."""
    if not job.program:
        if rows is not None:
            raise UsageError("This run holds its own rows. Leave out rows=.")
        return
    originals: OriginalRows = object_of(job.spec.settings.model, "program").rows
    if rows is not None:
        originals.read(rows, job.spec.settings.encoding)
    if not originals.has_all([*job.spec.rows.table, *job.spec.rows.test]):
        raise UsageError(
            "This run's rows hold Python objects, which a run folder cannot. Pass the same rows "
            "again as rows=, followed by any validation and test rows."
        )


def _checked(settings: Settings) -> Settings:
    given = settings.model_fields_set
    stray = [
        name for name in _MODEL_OPTIONS if name in given and (name != "shots" or settings.shots)
    ]
    if stray or (settings.task == "classify" and "task" in given):
        raise UsageError(
            f"The option {[*stray, 'task'][0]} is for a model that promptshear calls. A program "
            "makes its own calls, so leave it out."
        )
    metric = "exact" if settings.metric == "accuracy" else settings.metric
    settings = settings.model_copy(update={"task": "generate", "shots": 0, "metric": metric})
    settings.check_task()
    return settings


def _record(table: Table, settings: Settings) -> tuple[Table, TaskRecord]:
    """The inputs tell copies of a row apart, and are what a report or a rewriter shows of it."""
    table = with_columns(table, [*settings.input, *filter(None, [settings.label, settings.group])])
    free = [n for n in table.columns if n not in (ORIGINAL, settings.group, *settings.input)]
    by_name = {loose(name): name for name in free} if free[1:] or settings.input else {}
    label = settings.label or next((by_name[n] for n in _LABEL_NAMES if n in by_name), None)
    inputs = settings.input or [name for name in free if name != label]
    if not inputs:
        raise UsageError(f"There is no input in {table.name}. Add a column for the program.")
    texts = [name for name in inputs if name in settings.input or not is_id(name)]
    # An id is an input only where it is what tells the rows apart, as when the program looks it up.
    if texts and 2 * len({input_key(row, texts) for row in table.rows}) > len(table.rows):
        inputs = texts
    record = TaskRecord(
        inputs=tuple(inputs),
        label=label,
        classes=(),
        label_words=(),
        user_template=None,
        decoding=Decoding(max_tokens=1),
    )
    if is_in_memory(settings.metric):
        return table, record
    if not (label or settings.metric):
        raise UsageError(
            "Say how to score the program: pass metric=, a function of the output and the row, or "
            "name the column of right answers with label=."
        )
    kind = answer_kind(table, label, settings)
    rows = [row for row in table.rows if label and row[label].strip()]
    update = {
        "default_metric": generation.default_metric(
            generation.sample_answers(rows, label, kind), settings, kind
        ),
        "several_right": kind.several_right,
        "label_set": kind.label_set or (),
    }
    notes = (*table.notes, *filter(None, [kind.note]))
    return replace(table, notes=notes), record.model_copy(update=update)


def _usable(table: Table, record: TaskRecord, settings: Settings) -> Table:
    """Only a built-in metric needs the label. A function of the user's may expect a blank one."""
    label = None if is_in_memory(settings.metric) else record.label
    present = set(map(loose, table.columns))
    for name in filter(None, [*record.inputs, record.label]):
        if name != label and loose(name) not in present:
            table = table.with_column(name, [""] * len(table.rows))
    table = with_columns(table, [*record.inputs, *filter(None, [record.label])])
    return usable_rows(table, Columns((ORIGINAL,), label))


def _without_test(data: Table, validation: Table | None, seed: int) -> RowSplit:
    rows, rng = [*data.rows, *(validation.rows if validation else ())], random.Random(seed)
    search, selecting = range(len(data.rows)), range(len(data.rows), len(rows))
    return RowSplit(
        table=rows,
        numbers=[*data.numbers, *(validation.numbers if validation else ())],
        groups=list(range(len(rows))),
        data_rows=len(data.rows),
        search=rng.sample(search, len(search)),
        validation=rng.sample(selecting, len(selecting)),
        test=[],
        test_groups=[],
        commonest=None,
    )
