"""Edits that add, swap and reorder whole demonstrations."""

import random
from collections import Counter
from collections.abc import Sequence
from statistics import median

from promptshear.prompts import fewshot
from promptshear.prompts.template import Part, Prompt
from promptshear.prompts.units import blocks
from promptshear.search.auto.edits import Anatomy, Edit, becoming
from promptshear.search.problem import Problem

_DONORS_PER_CLASS = 2
_GENERATION_DONORS = 8
_MOST_DONOR_SHARE = 0.1


def donors(problem: Problem) -> list[int]:
    """Short rows to quote. No prompt is scored on them, and those that no pass reaches are free."""
    if not problem.may_demonstrate:
        return []
    table, task = problem.table, problem.task
    sizes = {row: sum(len(table[row][name]) for name in problem.inputs) for row in problem.rows}
    usual = median(sizes.values())
    most = _DONORS_PER_CLASS if task.labels else _GENERATION_DONORS
    taken: Counter[str | None] = Counter()
    chosen: list[int] = []
    for row in reversed(problem.rows):
        kind = task.answer(table[row]) if task.labels else None
        if sizes[row] <= usual and taken[kind] < most and task.answer(table[row]) is not None:
            taken[kind] += 1
            chosen.append(row)
    return chosen[: int(_MOST_DONOR_SHARE * len(problem.rows))]


def demonstration_edits(
    problem: Problem, parent: Prompt, rows: Sequence[int], rng: random.Random, count: int
) -> list[Edit]:
    query = problem.query(parent)
    unused = [row for row in rows if row not in parent.demonstrations]
    shown = [part for row in unused if (part := problem.demonstration(query, row))]
    by_answer = {problem.task.answer(problem.table[p.row]): p for p in shown if p.row is not None}
    edits = [_adding(problem, [part]) for part in rng.sample(shown, min(len(shown), count))]
    if len(by_answer) > 1 and problem.task.labels:
        edits.insert(0, _adding(problem, rng.sample(list(by_answer.values()), len(by_answer))))
    return edits + _reorderings(problem, parent, rng)


def _adding(problem: Problem, demonstrations: Sequence[Part]) -> Edit:
    added = fewshot.paragraphs(*([part] for part in demonstrations))

    def change(old: Anatomy) -> Anatomy:
        if problem.task.layout.user:
            return Anatomy(fewshot.paragraphs(old.parts, added), [], [])
        return old._replace(head=[*old.head, *added, fewshot.BLANK_LINE])

    count = len(demonstrations)
    return Edit(
        f"Added {'a demonstration' if count == 1 else f'{count} demonstrations'}", change=change
    )


def _reorderings(problem: Problem, parent: Prompt, rng: random.Random) -> list[Edit]:
    """Swap the last demonstration, which sways a model most, with another."""
    units = blocks(parent)
    quoted = [
        slice(group[0], group[-1] + 1)
        for unit, group in enumerate(units.groups)
        if units.pieces[group[0]].row is not None
        or units.text(unit).rpartition(":")[2].strip() in problem.task.labels
    ]
    edits = []
    for other in rng.sample(quoted[:-1], min(3, len(quoted[:-1]))):
        pieces, last = list(units.pieces), quoted[-1]
        pieces[last] = units.pieces[other]
        pieces[other] = units.pieces[last]
        edits.append(becoming(parent.derive(pieces, "Swapped two demonstrations")))
    return edits
