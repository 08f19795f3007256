"""Add and swap demonstrations in a prompt that is edited freely, and so may hold parts of some."""

import random
from collections.abc import Sequence

from promptshear.prompts import fewshot
from promptshear.prompts.template import Part, Prompt
from promptshear.prompts.units import blocks
from promptshear.search.auto.edits import Edit, becoming
from promptshear.search.auto.operators.base import Context, Operator
from promptshear.search.problem import Problem


class Demonstrations(Operator):
    switch = "demonstrations"

    def propose(self, context: Context) -> list[Edit]:
        return demonstration_edits(context.problem, context.parent, context.donors, context.rng, 12)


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

    def change(old: Prompt) -> list[Part]:
        if problem.task.layout.user:
            return fewshot.paragraphs(old.parts, added)
        head, query = fewshot.split_query(old)
        return [*head, *added, fewshot.BLANK_LINE, *query]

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
