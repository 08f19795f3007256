"""The starting prompt: the user's, with any demonstrations asked for, or one built from rows."""

import re
from collections import Counter
from statistics import median
from typing import cast

from promptshear.config.settings import Settings
from promptshear.errors import UsageError
from promptshear.models.base import Model
from promptshear.prepare.answer_mode import is_from_paper
from promptshear.prepare.generation import label_set_question
from promptshear.prepare.row_filters import quoted_in
from promptshear.prepare.task_record import Frame
from promptshear.prompts import fewshot
from promptshear.prompts.label_lists import any_label
from promptshear.prompts.template import MASK, Part, Prompt
from promptshear.search.problem import Problem
from promptshear.storage.spec import RowSplit
from promptshear.tasks.base import Task

_GENERATION_SHOTS = 2
_CONTEXT_SHARE = 0.6  # The rest is left for the row.
_DEFAULT_MOST_TOKENS = 1000


def initial_prompt(framed: Frame, task: Task, rows: RowSplit, model: Model) -> Prompt:
    record, settings = framed.record, cast(Settings, framed.settings)
    given = framed.prompt or Prompt(())
    if record.label_set and model.info.chat and framed.prompt is None:
        given = label_set_question(record.inputs, record.label_set)
    quoted = quoted_in(given, rows.table, record.inputs)
    unquoted = [row for row in rows.search if row not in quoted] or rows.search
    # Demonstrations are written as a search would write them.
    problem = Problem(given, task, rows.table, unquoted, (*framed.table.columns, MASK), model)
    return _completed(problem, settings.shots, few_shot=is_from_paper(settings))


def _completed(problem: Problem, shots: int | None, few_shot: bool) -> Prompt:
    """`problem.start` is the user's prompt, or empty. Pruning needs a `few_shot` start."""
    task, model = problem.task, problem.model.info
    if not (problem.start.parts or few_shot or shots) and model.chat and task.labels:
        return Prompt.of(fewshot.question(task.inputs, task.column or "label", task.labels))
    if problem.start.parts:
        lead, query = fewshot.split_query(problem.start)
        wanted = shots or 0
    else:
        query = list(problem.query(problem.start))
        lead = (
            [fewshot.instruction(task.labels), fewshot.BLANK_LINE]
            if model.chat and task.labels
            else []
        )
        wanted = shots if shots is not None else 1 if task.labels else _GENERATION_SHOTS
    if not wanted:
        return Prompt.of([*lead, *query])

    def assembled(demonstrations: list[Part]) -> Prompt:
        shown = fewshot.paragraphs(*([part] for part in demonstrations))
        if task.layout.user:
            parts = fewshot.paragraphs(problem.start.parts, shown)
        else:
            parts = [*lead, *fewshot.paragraphs(shown, query)]
        return Prompt.of(parts)

    demonstrations = _demonstrations(problem, wanted)
    if problem.start.begins_reply:
        raise UsageError("The prompt ends with an assistant's turn, so drop --shots.")
    if shots is not None and not demonstrations:
        raise UsageError(
            "No row can be spared as a demonstration. Add labelled rows, or drop --shots."
        )
    if shots is None:
        most = min(_DEFAULT_MOST_TOKENS, _CONTEXT_SHARE * (model.context or 1e9))
        while demonstrations and problem.length(assembled(demonstrations)) > most:
            demonstrations.pop()
    return assembled(demonstrations)


def _demonstrations(problem: Problem, per_class: int) -> list[Part]:
    """Random rows of ordinary length. Every class keeps at least as many rows to be scored on."""
    query = problem.query(problem.start)
    classes = {row: problem.kind(row) for row in problem.rows}
    sizes = {row: problem.size(row) for row in problem.rows}
    usual = 2 * median(sizes.values())
    left = {name: min(per_class, count // 2) for name, count in Counter(classes.values()).items()}
    chosen = []
    for row in sorted(problem.rows, key=lambda row: sizes[row] > usual):
        if left[classes[row]] and (part := problem.demonstration(query, row)):
            left[classes[row]] -= 1
            chosen.append(_as_asked(problem, part, str(classes[row])))
    return chosen


def _as_asked(problem: Problem, demonstration: Part, label: str) -> Part:
    """With its label in JSON, if the prompt shows a reply such as {"team": "billing"}."""
    shown = re.search(
        rf'(\{{\s*"[^"\n]+"\s*:\s*"){any_label(problem.task.labels)}("\s*\}})', problem.start.text
    )
    if not (shown and demonstration.text.endswith(label)):
        return demonstration
    return demonstration._replace(
        text=demonstration.text.removesuffix(label) + shown[1] + label + shown[2]
    )
