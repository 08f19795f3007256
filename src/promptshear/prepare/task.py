"""Turn settings and a table into a task: its columns, classes, label words and prompt."""

from dataclasses import dataclass

from promptshear.config.settings import TaskSettings
from promptshear.data.columns import Columns, find_columns, with_columns
from promptshear.data.labels import check_filled, clean_labels
from promptshear.data.limits import check_prompt_length
from promptshear.data.split import hold_out
from promptshear.data.table import Table, loose
from promptshear.errors import UsageError
from promptshear.messages import listed, quoted
from promptshear.prepare import generation
from promptshear.prompts import fewshot
from promptshear.prompts.template import MASK, Part, Prompt, braced_names
from promptshear.results.result import TaskRecord
from promptshear.tasks.base import Layout, Task
from promptshear.tasks.classification.metrics import CLASS_METRICS
from promptshear.tasks.classification.task import Classification


@dataclass(frozen=True)
class Frame:
    table: Table
    columns: Columns
    record: TaskRecord
    prompt: Prompt | None  # The user's, if given.


def frame(table: Table, settings: TaskSettings, known: tuple[str, ...] | None = None) -> Frame:
    """Check all that can be checked without a model."""
    settings.check_task()
    generates = settings.task == "generate"
    texts = {"prompt": settings.prompt, "system prompt": settings.system}
    for name, text in texts.items():
        check_prompt_length(text or "", f"The {name}")
        if text is not None and not text.strip():
            raise UsageError(f"The {name} is empty. Write it, or leave it out.")
    braced = [name for text in texts.values() for name in braced_names(text or "")]
    if generates:
        columns = generation.generation_columns(table, braced, settings)
    else:
        columns = find_columns(table, braced=braced, inputs=settings.input, label=settings.label)
    spellings = {loose(name): name for name in braced}
    inputs = tuple(spellings.get(loose(name), name) for name in columns.inputs)
    table = with_columns(table, [*inputs, *(n for n in braced if loose(n) in map(loose, inputs))])
    columns = Columns(inputs, columns.label)
    check_filled(table, columns)
    table, classes = (table, ()) if generates else clean_labels(table, columns, known)
    classes, words = _label_words(classes, settings.label_words)
    prompt, user = _prompts(settings, columns)
    record = TaskRecord(
        inputs=inputs,
        label=columns.label,
        classes=classes,
        label_words=words,
        user_template=None if user is None else list(user.parts),
    )
    if generates:
        usable = [table.rows[index] for index in hold_out(table.rows, columns, stratify=False)[0]]
        record = generation.with_generation(record, usable, prompt, settings)
    generation.check_scorable(build_task(record, settings, None), table)
    return Frame(table, columns, record, prompt)


def build_task(record: TaskRecord, settings: TaskSettings, reply_tokens: int | None) -> Task:
    layout = Layout(None if record.user_template is None else Prompt(tuple(record.user_template)))
    if record.decoding:
        return generation.build_generation(record, settings, layout)
    metric = (settings.metric or "accuracy").lower().replace("_", "-")
    if metric not in CLASS_METRICS:
        raise UsageError(
            f"Classification has no metric {quoted(metric)}. Choose from "
            f"{listed(list(CLASS_METRICS))}, or add --task generate."
        )
    assert record.label
    return Classification(
        record.label, record.classes, record.label_words, metric, layout, reply_tokens
    )


def conform(table: Table, record: TaskRecord) -> Table:
    """Another file of the same task, with its columns and labels spelt as the first's."""
    table = with_columns(table, [*record.inputs, *([record.label] if record.label else [])])
    if record.decoding:
        return table
    return clean_labels(table, Columns(record.inputs, record.label), record.classes)[0]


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


def _prompts(settings: TaskSettings, columns: Columns) -> tuple[Prompt | None, Prompt | None]:
    """The prompt to work on and, if that is a system prompt, the user's message."""
    names = [*columns.inputs, MASK]
    prompt, system = (
        None
        if text is None
        else Prompt.parse(text.replace("\r\n", "\n").replace("\r", "\n"), names)
        for text in (settings.prompt, settings.system)
    )
    placed = {slot for one in (prompt, system) if one for slot in one.slots}
    if settings.base_url and MASK in placed.difference(columns.inputs):
        raise UsageError("{mask} needs a masked model, which no server offers. Remove it.")
    unplaced = [name for name in columns.inputs if name not in placed]
    if system is not None:
        if prompt is None and len(unplaced) == 1:
            return system, Prompt((Part(unplaced[0], "slot"),))
        if prompt is None and unplaced:
            return system, Prompt(fewshot.fields(unplaced))
        if prompt is None:
            raise UsageError("The system prompt holds every input. Pass it as --prompt instead.")
    if prompt is not None and unplaced:
        raise UsageError(
            f"The prompt has no place for the row. Add {{{unplaced[0]}}} where its text goes, "
            "or pass the prompt as --system."
        )
    return (prompt, None) if system is None else (system, prompt)
