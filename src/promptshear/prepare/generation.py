"""Turn settings and rows into a generation task, with defaults for all that was left out."""

from collections.abc import Callable, Sequence

from promptshear.config.settings import TaskSettings, read_metric
from promptshear.data.answer_lists import members
from promptshear.data.columns import Columns, find_columns, is_id, stated_label
from promptshear.data.table import Row, Table, loose
from promptshear.errors import UsageError
from promptshear.models.base import Complete
from promptshear.prepare.answer_kinds import AnswerKind
from promptshear.prepare.backends import Backend
from promptshear.prompts import fewshot
from promptshear.prompts.template import Part, Prompt
from promptshear.results.result import DefaultMetric, TaskRecord
from promptshear.tasks.generation.decoding import Decoding, stop_strings, token_limit
from promptshear.tasks.generation.metrics.base import Metric
from promptshear.tasks.generation.metrics.json_fields import first_object
from promptshear.tasks.generation.metrics.label_set import NONE, LabelSet
from promptshear.tasks.generation.metrics.number import is_number
from promptshear.tasks.generation.metrics.style import StyleTransfer
from promptshear.tasks.generation.program import ProgramTask
from promptshear.tasks.generation.task import Generation

REFERENCE_NAMES = (
    "reference",
    "answer",
    "expected",
    "gold",
    "output",
    "completion",
    "response",
    "ideal",
    "answers",
    "references",
)
_SHORT_WORDS = 3
_SAMPLE_ROWS = 500
_BYTES_PER_TOKEN = 3  # Where there is no tokenizer.


def generation_columns(table: Table, braced: Sequence[str], settings: TaskSettings) -> Columns:
    """Rows need no reference, so a column is taken for one only by its name, or if it must be."""
    needed = settings.metric is None or _metric(settings, None).needs_reference
    inputs = {loose(name) for name in (*braced, *settings.input, *table.schema.inputs)}
    others = {loose(name): name for name in table.columns if loose(name) not in inputs}
    others = {key: name for key, name in others.items() if not is_id(name)}
    names = (*REFERENCE_NAMES, *(("label", "target") if needed else ()))
    named = next((others[name] for name in names if name in others), None)
    label = settings.label or stated_label(table) or named
    if label is None and needed and len(others) == 1 < len(table.columns) and inputs:
        [label] = others.values()
    found = find_columns(
        table, braced=braced, inputs=settings.input, label=label, label_required=False
    )
    return Columns(found.inputs, found.label if label else None)


def defaults(
    columns: Columns,
    rows: Sequence[Row],
    prompt: Prompt | None,
    settings: TaskSettings,
    target: Callable[[], Backend],
    kind: AnswerKind,
    by_containing: bool,
) -> tuple[DefaultMetric | None, Decoding]:
    """`prompt` is the one that holds the row. `rows` shape the defaults, so hold no test row."""
    rows = rows[:_SAMPLE_ROWS]
    answers = sample_answers(rows, columns.label, kind)
    default = default_metric(answers, settings, kind, by_containing)
    metric = _metric(settings, default)
    if metric.follows_reasoning or default == "contains":
        answers = []
    elif isinstance(metric, StyleTransfer) and not answers:
        answers = [row[columns.inputs[0]] for row in rows]
    model = target().search
    if Complete not in model.info.questions:
        raise UsageError(f"{settings.model} cannot write text. Choose a causal model.")
    prompt = prompt or Prompt(fewshot.query_block(columns.inputs, columns.label or "output"))

    def tokens(text: str) -> float:
        return len(text.encode()) / _BYTES_PER_TOKEN if model.info.billed else model.length(text)

    samples = settings.best_of > 1
    stop = settings.stop or stop_strings(prompt, answers, ends_itself=model.info.chat)
    decoding = Decoding(
        max_tokens=settings.max_tokens or token_limit(answers, tokens),
        stop=tuple(filter(None, stop)),
        temperature=float(samples) if settings.temperature is None else settings.temperature,
        top_k=settings.top_k or (10 if samples else None),
        best_of=settings.best_of,
    )
    return default, decoding


def sample_answers(rows: Sequence[Row], label: str | None, kind: AnswerKind) -> list[str]:
    cells = [row[label].strip() for row in rows[:_SAMPLE_ROWS]] if label else []
    return [answer for cell in cells for answer in members(cell)] if kind.several_right else cells


def default_metric(
    answers: Sequence[str], settings: TaskSettings, kind: AnswerKind, by_containing: bool = False
) -> DefaultMetric | None:
    if settings.metric:
        return None
    if kind.label_set is not None:
        return "set"
    return "contains" if by_containing else _metric_for(answers)


def build_generation(record: TaskRecord, settings: TaskSettings) -> Generation:
    name = settings.metric or record.default_metric
    assert name and record.decoding
    metric = _metric(settings, name)
    if metric.needs_reference and record.label is None:
        raise UsageError(
            f"--metric {name} needs the right answers. Name their column with --label COLUMN."
        )
    if isinstance(metric, LabelSet) and not metric.labels:
        metric = LabelSet(labels=record.label_set, whole=metric.whole)
    shown = name.rpartition(":")[2]
    return (ProgramTask if record.program_start else Generation)(
        record.inputs,
        record.label,
        shown,
        metric,
        record.decoding,
        record.layout,
        settings.seed,
        record.several_right,
    )


def label_set_question(inputs: Sequence[str], labels: Sequence[str]) -> Prompt:
    """A start for a chat model, which has no other way to learn the labels."""
    separator, name = ("; ", "semicolons") if "," in "".join(labels) else (", ", "commas")
    question = (
        f"\n\nWhich of these labels apply: {separator.join(labels)}? Answer with only those that "
        f"do, separated by {name}, or with {NONE}."
    )
    return Prompt.of([*fewshot.row_block(inputs), Part(question)])


def _metric(settings: TaskSettings, default: str | None) -> Metric:
    return read_metric(settings.metric or default or "", settings.metric_options)


def _metric_for(answers: Sequence[str]) -> DefaultMetric:
    if not answers:
        raise UsageError(
            "Say how to score the replies: name the column of right answers with --label, or a "
            "--metric that needs none (contains, avoids, regex, style, judge or file.py:function)."
        )
    if all(map(is_number, answers)):
        return "number"
    if all(answer.startswith("{") and first_object(answer) is not None for answer in answers):
        return "json"
    return "exact" if all(len(answer.split()) <= _SHORT_WORDS for answer in answers) else "f1"
