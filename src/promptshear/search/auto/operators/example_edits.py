"""Choose and order whole demonstrations."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import zip_longest

from promptshear.messages import counted
from promptshear.prompts import examples, fewshot
from promptshear.prompts.template import Part, Prompt
from promptshear.search.auto.edits import Edit
from promptshear.search.auto.operators.base import Context, Operator
from promptshear.tasks.forms import usual_form

_TAIL = 4  # Edits to the last few demonstrations are cheapest, and sway a model most.


class Examples(Operator):
    switch = "demonstrations"


class MoreExamples(Examples):
    """Mostly of the classes that the prompt gives too rarely."""

    def propose(self, context: Context) -> list[Edit]:
        problem, parent, rng = context.problem, context.parent, context.rng
        unused = [row for row in context.donors if row not in parent.demonstrations]
        missed = Counter(
            problem.kind(row)
            for row, value in zip(context.leaderboard.rows, context.outcomes.values, strict=True)
            if value <= 0
        )
        wanted = sorted(unused, key=lambda row: rng.expovariate(1 + missed[problem.kind(row)]))
        groups = [[row] for row in wanted[:8]]
        groups[1:1] = [wanted[:size] for size in (3, len(problem.task.labels)) if size > 2]
        turns = styles(context)[0]
        query = _demonstrated_query(context) if turns else problem.query(parent)
        return [
            Edit(
                f"Added {counted(len(rows), 'demonstration')}",
                change=partial(examples.added, parts=parts),
            )
            for rows in groups
            if (parts := shown(context, query, rows, turns))
        ]


class FewerExamples(Examples):
    def propose(self, context: Context) -> list[Edit]:
        own, rng = examples.numbers(context.parent), context.rng
        groups = [own[-1:], own[len(own) // 2 :], own[-2:], own, own[-2:-1], own[-3:]]
        groups += [rng.sample(own, rng.randint(1, len(own))) for _ in own[:2]]
        return [
            Edit(
                f"Dropped {counted(len(rows), 'demonstration')}",
                change=partial(examples.without, rows=rows),
            )
            for rows in dict.fromkeys(map(frozenset, groups))
            if rows
        ]


class ExampleOrder(Examples):
    def propose(self, context: Context) -> list[Edit]:
        own = examples.numbers(context.parent)
        orders = [
            context.rng.sample(rows, len(rows))
            for rows in (own[-_TAIL:], own[-2 * _TAIL :], own[-_TAIL:], own)
        ]
        return [
            Edit(
                "Reordered the demonstrations",
                change=partial(examples.reordered, order=order),
                site="order",
            )
            for order in orders
            if len(order) > 1
        ]


def styles(context: Context) -> list[bool]:
    """Whether new demonstrations go in as turns: each way that suits, the usual first."""
    problem, parent = context.problem, context.parent
    if examples.numbers(parent):
        return [examples.as_turns(parent)]
    if problem.task.layout.user or not problem.model.info.chat:
        return [False]
    # Inline, an answer reads well only after a cue such as "Team:".
    return [True, False] if parent.text.rstrip(' "').endswith(":") else [True]


def balanced(context: Context, count: int) -> list[int]:
    """About that many donors, in rounds that each hold one of every class."""
    by_kind = defaultdict(list)
    for row in context.donors:
        if row not in context.parent.demonstrations:
            by_kind[context.problem.kind(row)].append(row)
    rounds = [[row for row in rows if row is not None] for rows in zip_longest(*by_kind.values())]
    rounds = rounds[: max(1, round(count / max(1, len(by_kind))))]
    return [row for rows in rounds for row in context.rng.sample(rows, len(rows))]


def shown(
    context: Context, query: Sequence[Part], rows: Sequence[int], as_turns: bool
) -> list[Part]:
    """The rows as demonstrations, with answers in the form of the start's replies."""
    problem, parts = context.problem, []
    for row in rows:
        cells = problem.table[row]
        if (answer := _in_form(context, problem.task.answer(cells) or "")) is None:
            return []
        own = problem.task.layout.expanded(query, cells)
        if as_turns:
            parts += fewshot.exchange(own, cells, answer, row)
        else:
            parts.append(fewshot.demonstration(own, cells, answer, row))
    return parts


def _in_form(context: Context, answer: str) -> str | None:
    """None where the replies hold more than the rows can supply."""
    start, labels = context.leaderboard.start, context.problem.task.labels
    form = usual_form(start)
    if not (labels and form.startswith("json")):
        return answer
    assert start.replies is not None
    reply = start.replies[start.forms == form][0]
    if form.endswith("fenced") or len(found := json.loads(reply)) != 1:
        return None
    return json.dumps(dict.fromkeys(found, answer), ensure_ascii=False)


def _demonstrated_query(context: Context) -> Sequence[Part]:
    """How the demonstrations ask, which later edits to the last turn leave as it is."""
    problem, parent = context.problem, context.parent
    query = fewshot.split_query(parent)[1]
    asked = next((part for part in parent.parts if part.row in parent.demonstrations), None)
    if asked is None or asked.row is None or Prompt(tuple(query)).code:
        return query
    parts, rest = [], asked.text
    for name in Prompt(tuple(query)).slots:
        before, _, rest = rest.partition(problem.table[asked.row][name] or "\0")
        parts += [Part(before), Part(name, "slot")]
    own = [*parts, Part(rest)]
    return own if fewshot.filled(own, problem.table[asked.row]) == asked.text else query
