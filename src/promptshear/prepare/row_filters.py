"""Which rows a run may score: none that the prompt quotes, and none that overflow the model."""

import math
import re
from bisect import bisect_left
from collections.abc import Collection, Sequence
from statistics import median

from promptshear.data.groups import input_key
from promptshear.data.table import Row
from promptshear.errors import ContextOverflowError, UsageError
from promptshear.messages import counted
from promptshear.models.base import Model
from promptshear.prompts.template import Part, Prompt
from promptshear.storage.spec import RowSplit
from promptshear.tasks.base import Task

MOST_TOO_LONG = 0.2  # Of the rows.
_DISTINCTIVE_WORDS = 4
_MOST_GROWTH = 4096
_SEAM_TOKENS = 8  # Tokens can split differently where an edit meets the row.
_TEMPLATE_TOKENS = 200  # More than a chat template adds.
_TURN_TOKENS = 12  # And more than it adds for each message.
_OUTSIZED_CHARACTERS = 10_000
_OUTSIZED_MEDIANS = 20
_SURE_TO_FIT = 0.9  # Of a server's context, since its tokens can only be estimated.


def quoted_in(prompt: Prompt, rows: Sequence[Row], inputs: Sequence[str]) -> set[int]:
    """The rows that the prompt holds as demonstrations.

    A short input such as "good" may be in any text, so it must stand alone in its line or field.
    """
    flat = " ".join(prompt.bare.split())

    def is_quoted(text: str) -> bool:
        words = text.split()
        if " ".join(words) not in flat:
            return False
        alone = rf"""(^|:)[ \t"'“]*{re.escape(text.strip())}[ \t"'”]*($|->|=>|→)"""
        return len(words) >= _DISTINCTIVE_WORDS or bool(re.search(alone, prompt.bare, re.MULTILINE))

    return {i for i, row in enumerate(rows) if all(is_quoted(row[name]) for name in inputs)}


def overflowing(
    model: Model, task: Task, prompt: Prompt, rows: Sequence[Row]
) -> dict[int, ContextOverflowError]:
    """The rows that do not fit the context behind this prompt."""
    if model.info.context is None:
        return {}
    longest_label = max((len(label.encode()) for label in task.labels), default=0)
    spare = model.info.context - model.length(prompt.bare) - longest_label - _TEMPLATE_TOKENS
    errors = {}
    for index, row in enumerate(rows):
        query = task.query(prompt, row)
        spans = [span for message in query.chat for span in message.spans]
        # A token takes at least a byte, so most rows need no tokenizing.
        others = sum(len(span.text.encode()) for span in spans) - len(prompt.bare.encode())
        others += _TURN_TOKENS * len(query.chat)
        if others + getattr(query.question, "max_tokens", 0) > spare:
            try:
                model.prepare([query])
            except ContextOverflowError as error:
                errors[index] = error
    return errors


def characters(row: Row, inputs: Sequence[str]) -> int:
    return sum(len(row[name]) for name in inputs)


def outsized(rows: Sequence[Row], usual: Sequence[Row], inputs: Sequence[str]) -> set[int]:
    """The rows so much longer than the usual ones that each would eat a budget by itself."""
    middle = median(characters(row, inputs) for row in usual)
    most = max(_OUTSIZED_CHARACTERS, _OUTSIZED_MEDIANS * middle)
    return {index for index, row in enumerate(rows) if characters(row, inputs) > most}


def estimated_spare(model: Model, task: Task, prompt: Prompt, row: Row) -> float:
    """About how many tokens of a server's context this row leaves free. Negative if too few."""
    usage = model.prepare([task.query(prompt, row)]).expected
    return _SURE_TO_FIT * (model.info.context or math.inf) - usage.tokens + usage.output_tokens


def spare_tokens(model: Model, task: Task, prompt: Prompt, row: Row) -> int:
    """How many more tokens the prompt could hold and still fit the context with this row."""

    def overflows(words: int) -> bool:
        padded = Prompt((Part("a " * words), *prompt.parts))
        return bool(overflowing(model, task, padded, [row]))

    most = min(model.info.context or 0, _MOST_GROWTH)
    return max(0, bisect_left(range(most), True, key=overflows) - _SEAM_TOKENS)


def without_long_rows(rows: RowSplit, places: Collection[int]) -> RowSplit:
    fitting = rows.without(places, "too_long")
    if not (fitting.search and fitting.test):
        raise UsageError(
            "Too few rows fit the model's context. Shorten the prompt or the rows, or choose a "
            "model with a longer context."
        )
    return fitting


def scorable(
    rows: RowSplit, start: Prompt, task: Task, model: Model, test_is_billed: bool
) -> RowSplit:
    """Without the rows that the starting prompt quotes, and those that overflow the model."""
    every, kept = [*rows.table, *rows.test], len(rows.table)
    too_long = overflowing(model, task, start, every)
    if len(too_long) > MOST_TOO_LONG * len(every):
        error = next(iter(too_long.values()))
        raise type(error)(f"{counted(len(too_long), 'row')} of {len(every):,} do not fit. {error}")
    shown = {input_key(rows.table[row], task.inputs) for row in start.demonstrations}
    quoted = quoted_in(start, every, task.inputs)
    quoted |= {place for place, row in enumerate(every) if input_key(row, task.inputs) in shown}
    if quoted.issuperset(rows.search) or (rows.validation and quoted.issuperset(rows.validation)):
        raise UsageError("The prompt quotes every row, so none is left to score it on. Add rows.")
    tested = [place for place in range(kept, len(every)) if place not in quoted]
    if not tested:
        raise UsageError(
            "No row is left to test on: there are too few, or all repeat DATA or the prompt. Add "
            "rows, or give others with --test."
        )
    rows = rows.without({p for p in quoted if p < kept}, "demonstrations").without(
        quoted, "test_duplicates"
    )
    # A local test is free, so it keeps every row that fits.
    unfit = outsized([*rows.table, *(rows.test if test_is_billed else ())], rows.table, task.inputs)
    unfit |= {now for now, was in enumerate([*range(kept), *tested]) if was in too_long}
    return without_long_rows(rows, unfit)
