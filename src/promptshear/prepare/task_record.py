"""Turn settings and a table into a task: its columns, classes, label words and prompt."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from promptshear.config.settings import Settings, TaskSettings
from promptshear.data.columns import Columns, find_columns, with_columns
from promptshear.data.labels import check_filled, check_trainable, clean_labels
from promptshear.data.limits import check_prompt_length
from promptshear.data.split import hold_out
from promptshear.data.table import Table, loose
from promptshear.errors import UsageError
from promptshear.messages import listed, quoted
from promptshear.models.base import CompleteLabel, ModelInfo
from promptshear.prepare import generation
from promptshear.prepare.answers import reply_tokens
from promptshear.prepare.backends import Backend
from promptshear.prepare.user_prompt import UserPrompts
from promptshear.prompts.template import Prompt
from promptshear.results.result import TaskRecord
from promptshear.tasks.base import Task
from promptshear.tasks.classification.metrics import CLASS_METRICS
from promptshear.tasks.classification.task import Classification


@dataclass(frozen=True)
class Frame:
    table: Table
    record: TaskRecord
    prompt: Prompt | None  # The user's, if given.


def frame(table: Table, settings: TaskSettings, target: Callable[[], Backend]) -> Frame:
    """The rows and the prompt are checked before `target` is opened, which takes a while."""
    settings.check_task()
    generates = settings.task == "generate"
    texts = {"prompt": settings.prompt, "system prompt": settings.system}
    for name, text in texts.items():
        check_prompt_length(text or "", f"The {name}")
        if text is not None and not text.strip():
            raise UsageError(f"The {name} is empty. Write it, or leave it out.")
    if settings.group:
        table = with_columns(table, [settings.group])
    given = UserPrompts.read(settings, table)
    braced = given.names(table)
    # The group column is no candidate for the input or the label, unless it is named as one.
    named = map(loose, [*braced, *settings.input, settings.label or ""])
    hidden = None if loose(settings.group or "") in named else settings.group
    visible = replace(table, columns=tuple(name for name in table.columns if name != hidden))
    if generates:
        columns = generation.generation_columns(visible, braced, settings)
    else:
        columns = find_columns(visible, braced=braced, inputs=settings.input, label=settings.label)
    spellings = {loose(name): name for name in braced}
    inputs = tuple(spellings.get(loose(name), name) for name in columns.inputs)
    table = with_columns(table, [*inputs, *(n for n in braced if loose(n) in map(loose, inputs))])
    columns = Columns(inputs, columns.label)
    check_filled(table, columns)
    table, classes = (table, ()) if generates else clean_labels(table, columns)
    classes, words = _label_words(classes, settings.label_words)
    given = given.on(columns)
    (prompt, user), table = given.prompts(columns), given.checked(table)
    default_metric, decoding = None, None
    if generates:
        usable = [table.rows[index] for index in hold_out(table.rows, columns, stratify=False)[0]]
        default_metric, decoding = generation.defaults(
            columns, usable, user or prompt, settings, target
        )
    elif isinstance(settings, Settings):
        check_trainable(table, columns)
    record = TaskRecord(
        inputs=inputs,
        label=columns.label,
        classes=classes,
        label_words=words,
        user_template=None if user is None else list(user.parts),
        prompt_files=given.files,
        reply_tokens=reply_tokens(settings, target(), words),
        decoding=decoding,
        default_metric=default_metric,
    )
    build_task(record, settings).check(table)
    return Frame(table, record, prompt)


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


def conform(table: Table, record: TaskRecord) -> Table:
    """Another file of the same task, with its columns and labels spelt as the first's."""
    table = with_columns(table, [*record.inputs, *([record.label] if record.label else [])])
    if record.decoding:
        return table
    return clean_labels(table, record.columns, record.classes)[0]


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
