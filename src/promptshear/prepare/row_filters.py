"""Which rows a run may score: none that the prompt quotes, and none that overflow the model."""

import math
import re
from bisect import bisect_left
from collections.abc import Sequence
from statistics import median

from promptshear.data.table import Row
from promptshear.errors import ContextOverflowError
from promptshear.models.base import Model
from promptshear.prompts.template import Part, Prompt
from promptshear.tasks.base import Task

_DISTINCTIVE_WORDS = 4
_MOST_GROWTH = 4096
_SEAM_TOKENS = 8  # Tokens can split differently where an edit meets the row.
_TEMPLATE_TOKENS = 200  # More than a chat template adds.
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
