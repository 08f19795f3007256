"""Turn settings and a table into a task: its columns, classes, label words and prompt."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from promptshear.config.settings import Settings, TaskSettings
from promptshear.data.columns import Columns, find_columns, with_columns, with_nested
from promptshear.data.file_style import style_of
from promptshear.data.labels import check_trainable, clean_labels
from promptshear.data.limits import check_prompt_length
from promptshear.data.schemas import chat
from promptshear.data.split import hold_out
from promptshear.data.table import Table, loose
from promptshear.data.unusable import usable_rows
from promptshear.errors import UsageError
from promptshear.messages import listed, quoted
from promptshear.models.base import CompleteLabel, ModelInfo
from promptshear.prepare import chat_log, generation
from promptshear.prepare.answer_kinds import answer_kind
from promptshear.prepare.answer_mode import reply_tokens
from promptshear.prepare.backends import Backend
from promptshear.prepare.log_variables import with_log_variables
from promptshear.prepare.user_prompt import UserPrompts
from promptshear.prompts.template import Prompt, braced_names
from promptshear.results.result import TaskRecord
from promptshear.tasks.base import Task
from promptshear.tasks.classification.metrics import CLASS_METRICS
from promptshear.tasks.classification.task import Classification

_STATEMENT = re.compile(r"\{%.*?%\}", re.DOTALL)
_LOOP_VARIABLE = re.compile(r"\{%[-+]?\s*for\s+(\w+)")


@dataclass(frozen=True)
class Frame:
    table: Table
    record: TaskRecord
    prompt: Prompt | None  # The user's, or their log's.
    settings: TaskSettings  # With the task and the system prompt that the rows imply.


def named_columns(settings: TaskSettings) -> list[str]:
    """Every name by which the options or the prompts may mean a column."""
    text = f"{settings.system or ''}\n{settings.prompt or ''}"
    in_code = [name for code in _STATEMENT.findall(text) for name in re.findall(r"\w+", code)]
    own = _LOOP_VARIABLE.findall(text)
    names = [n for n in (*braced_names(text), *in_code) if n.split(".")[0].strip() not in own]
    names += settings.input
    # Where the row is made of other columns, a conversation beside them is only a spare column.
    words = re.findall(r"\w+", loose(" ".join(names)))
    if (settings.input or settings.prompt) and not {chat.TEXT, chat.HISTORY} & set(words):
        names += chat.PLACES
    return [*names, *filter(None, [settings.label, settings.group])]


def frame(table: Table, settings: TaskSettings, target: Callable[[], Backend]) -> Frame:
    """The rows and the prompt are checked before `target` is opened, which takes a while."""
    _check_texts(settings)
    table = with_nested(table, named_columns(settings))
    table = with_log_variables(table, settings.system, settings.var)
    given = UserPrompts.read(settings, table)
    table, columns = _with_task_columns(table, given)
    kind = answer_kind(table, columns.label, settings)
    if kind.generates:
        settings = settings.model_copy(update={"task": "generate"})
    settings.check_task()
    table = replace(table, notes=(*table.notes, *filter(None, [kind.note])))
    table, columns, given, prompt, user, around = _with_prompts(table, columns, given)
    table = _with_message(table, user)
    table, classes, words = _with_classes(table, columns, settings, (prompt, user))
    table = given.checked(table)
    from_log = bool(user and settings.system is None and (prompt or isinstance(settings, Settings)))
    if from_log:
        prompt = prompt or chat_log.plain_start(words)  # A log's start is searched as --system is.
        settings = settings.model_copy(update={"system": prompt.text})
    default_metric, decoding = None, None
    if kind.generates:
        usable = [table.rows[index] for index in hold_out(table.rows, columns, stratify=False)[0]]
        contains = table.schema.name == "promptfoo-contains"
        default_metric, decoding = generation.defaults(
            columns, usable, user or prompt, settings, target, kind, contains
        )
    elif isinstance(settings, Settings):
        check_trainable(table, columns)
    record = TaskRecord(
        inputs=columns.inputs,
        label=columns.label,
        classes=classes,
        label_words=words,
        user_template=None if user is None else list(user.parts),
        prompt_files=given.files,
        reply_tokens=reply_tokens(settings, target(), words),
        decoding=decoding,
        default_metric=default_metric,
        several_right=kind.several_right,
        label_set=kind.label_set or (),
        around_context=around,
        prompt_style=style_of(settings.system or settings.prompt),
        from_log=from_log,
    )
    build_task(record, settings).check(table)
    return Frame(table, record, prompt, settings)


def _check_texts(settings: TaskSettings) -> None:
    for name, text in {"prompt": settings.prompt, "system prompt": settings.system}.items():
        check_prompt_length(text or "", f"The {name}")
        if text is not None and not text.strip():
            raise UsageError(f"The {name} is empty. Write it, or leave it out.")


class _Prompted(NamedTuple):
    table: Table
    columns: Columns
    given: UserPrompts
    prompt: Prompt | None
    user: Prompt | None  # The user's message, where the prompt is a system prompt.
    around_context: tuple[str, ...] = ()


def _with_prompts(table: Table, columns: Columns, given: UserPrompts) -> _Prompted:
    """A log brings prompts and columns of its own."""
    if table.schema.name != "chat":
        given = given.on(columns)
        return _Prompted(table, columns, given, *given.prompts(columns))
    columns = Columns(tuple(dict.fromkeys([*columns.inputs, chat.TEXT])), columns.label)
    given = given.on(columns)
    prompt, user, columns, notes = chat_log.log_prompts(table, columns, given)
    around = chat_log.around_context(prompt) if prompt else ()
    table = chat_log.with_log_columns(table, columns.inputs, around)
    table = replace(table, notes=(*table.notes, *notes))
    return _Prompted(table, columns, given, prompt, user, around)


def _with_classes(
    table: Table, columns: Columns, settings: TaskSettings, prompts: Iterable[Prompt | None]
) -> tuple[Table, tuple[str, ...], tuple[str, ...]]:
    """The usable rows, their classes, and the word for each. Generation has no classes."""
    classify = settings.task == "classify"
    table = usable_rows(
        table,
        columns,
        classify=classify,
        offered=" ".join(own.text for own in prompts if own),
        named=settings.label_words,
        training=isinstance(settings, Settings),
    )
    table, classes = clean_labels(table, columns) if classify else (table, ())
    return table, *_label_words(classes, settings.label_words)


def _with_task_columns(table: Table, given: UserPrompts) -> tuple[Table, Columns]:
    """The inputs and the label, and the table with its inputs spelt as the prompt has them."""
    settings = given.settings
    if settings.group:
        table = with_columns(table, [settings.group])
    braced = [name for file in given.files for name in file.column_names]
    named = set(map(loose, [*braced, *settings.input, settings.label or ""]))
    # These are no candidates for the input or the label, unless they are named as one.
    hidden = {loose(settings.group or ""), *(n.partition(".")[0] for n in named if "." in n)}
    if table.schema.name == "chat":
        hidden |= {chat.SYSTEM, chat.HISTORY, "tools"}
        hidden |= set() if table.is_filled(chat.REPLY) else {chat.REPLY}
    shown = tuple(name for name in table.columns if loose(name) not in hidden - named)
    visible = replace(table, columns=shown)
    braced = given.names(visible)
    if settings.task == "generate":
        columns = generation.generation_columns(visible, braced, settings)
    else:
        columns = find_columns(visible, braced=braced, inputs=settings.input, label=settings.label)
    spellings = {loose(name): name for name in braced}
    inputs = tuple(spellings.get(loose(name), name) for name in columns.inputs)
    table = with_columns(table, [*inputs, *(n for n in braced if loose(n) in map(loose, inputs))])
    return table, Columns(inputs, columns.label)


def build_task(record: TaskRecord, settings: TaskSettings, model: ModelInfo | None = None) -> Task:
    if record.decoding:
        return generation.build_generation(record, settings)
    metric = (settings.metric or "accuracy").lower().replace("_", "-")
    if metric not in CLASS_METRICS:
        raise UsageError(
            f"Classification has no metric {quoted(metric)}. Choose from "
            f"{listed(list(CLASS_METRICS))}, or add --task generate."
        )
    assert record.label
    return Classification(
        record.label,
        record.classes,
        record.label_words,
        metric,
        record.layout,
        record.inputs,
        record.reply_tokens,
        scores_replies=bool(model and CompleteLabel in model.questions),
    )


def with_inputs(table: Table, record: TaskRecord) -> Table:
    """Other rows for the same task, with the inputs that it reads."""
    for file in record.prompt_files[:1]:
        table = with_log_variables(table, file.source, file.variables)
    table = chat_log.with_log_columns(table, record.inputs, record.around_context)
    return _with_message(with_columns(table, record.inputs), record.layout.user)


def _with_message(table: Table, user: Prompt | None) -> Table:
    """A row whose message would be empty is blank, whatever variables it gives a system prompt."""
    if user and user.is_one_slot:
        return replace(table, schema=table.schema._replace(inputs=user.slots))
    return table


def conform(table: Table, record: TaskRecord) -> Table:
    """Another file's usable rows, with their columns and labels spelt as the first file's."""
    table = with_columns(with_inputs(table, record), [record.label] if record.label else [])
    table = usable_rows(table, record.columns, classify=not record.decoding, known=record.classes)
    return table if record.decoding else clean_labels(table, record.columns, record.classes)[0]


def _label_words(
    classes: tuple[str, ...], given: dict[str, str]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The classes, with any that only `given` names, and the word for each."""
    by_key = {loose(name): word.strip() for name, word in given.items()}
    present = set(map(loose, classes))
    absent = [name.strip() for name in given if loose(name) not in present]
    # Words for every class and more mean that these rows lack a class; otherwise it is a slip.
    if absent and not present <= by_key.keys():
        raise UsageError(
            f"--label-words names {quoted(absent[0])}, which is not a class. The classes are "
            f"{listed(classes)}."
        )
    classes = tuple(sorted([*classes, *absent]))
    words = tuple(by_key.get(loose(name), name) for name in classes)
    if len(set(words)) < len(words) or not all(words):
        raise UsageError(
            f"Each class needs a word of its own, not {listed(words)}. Fix --label-words."
        )
    return classes, words
