"""Decide what a column of answers holds: classes, free text, several right ones, or label sets."""

from collections.abc import Sequence
from typing import NamedTuple

from promptshear.config.settings import TaskSettings
from promptshear.data.answer_lists import SEPARATORS, as_list, label_separator, members
from promptshear.data.labels import spellings
from promptshear.data.limits import MAX_CLASSES
from promptshear.data.table import Table, loose
from promptshear.messages import quoted
from promptshear.tasks.classification.metrics import CLASS_METRICS

# A list under one of these names gives alternatives. Under any other, it is a set of labels.
_ANSWER_WORDS = ("ideal", "answer", "expected", "reference", "accept", "gold", "alias", "correct")
# With --task generate the reply may be the whole list, unless the name says otherwise.
_ALTERNATIVE_WORDS = ("ideal", "answers", "references", "accept", "alias")
_LONGEST_CLASS = 60  # Characters.


class AnswerKind(NamedTuple):
    generates: bool
    several_right: bool = False
    label_set: tuple[str, ...] | None = None  # The labels, where a row has a set of them.
    note: str = ""


def answer_kind(table: Table, label: str | None, settings: TaskSettings) -> AnswerKind:
    """The rows choose the task only where no option has."""
    generates = settings.task == "generate"
    class_metric = (settings.metric or "").lower().replace("_", "-") in CLASS_METRICS
    asked = "task" in settings.model_fields_set or settings.label_words or class_metric
    if label is None or (not generates and (asked or settings.answer == "ranked")):
        return AnswerKind(generates)
    cells = [row[label] for row in table.rows if row[label].strip()]
    place = f"{quoted(label)} in {table.name}"
    has_lists = any(len(as_list(cell) or ()) > 1 for cell in cells)
    is_set = settings.metric == "set"
    is_answer = generates or settings.metric or table.schema.name.startswith("promptfoo")
    is_answer = is_answer or any(word in loose(label) for word in _ANSWER_WORDS)
    is_plural = any(word in loose(label) for word in _ALTERNATIVE_WORDS)
    is_plural = is_plural or table.schema.name.startswith("promptfoo")
    all_lists = all(as_list(cell) is not None for cell in cells)
    if has_lists and generates and all_lists and not (is_plural or is_set):
        note = (
            f"Each list under {place} is one answer. If any item is right, name the column "
            "`ideal`. For sets, add --metric set."
        )
        return AnswerKind(True, note=note)
    if has_lists and is_answer and not is_set:
        note = f"Any answer that is listed under {place} is right. For sets, add --metric set."
        return AnswerKind(True, several_right=True, note=note)
    separator = "" if has_lists or (generates and not is_set) else label_separator(cells)
    if is_set or has_lists or separator:
        separator = separator or next(
            (s for s in SEPARATORS if any(s in cell for cell in cells)), ""
        )
        names = spellings(
            name for c in cells for name in members(c, "" if has_lists else separator)
        )
        note = f"Read {place} as sets of labels, in any order. For classes, add --task classify."
        labels = tuple(sorted(names.values())) if len(names) <= MAX_CLASSES else ()
        return AnswerKind(True, label_set=labels, note=note)
    if not generates and label in table.schema.answers and (settings.metric or _is_text(cells)):
        return AnswerKind(True, note=f"Read {place} as free text, for --task generate.")
    return AnswerKind(generates)


def _is_text(cells: Sequence[str]) -> bool:
    """A log's replies are classes only if most are short, plain and repeated."""
    plain = [loose(cell) for cell in cells if len(cell) <= _LONGEST_CLASS and "{" not in cell]
    return len(plain) < len(cells) * 2 / 3 or len(set(plain)) > len(plain) / 2
