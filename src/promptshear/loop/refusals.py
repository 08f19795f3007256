"""Score around what a server refuses.

A row that is refused behind the starting prompt is set aside for every prompt. Any other refusal
is the fault of the prompt, which loses that row.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from promptshear.data.table import Row
from promptshear.errors import UsageError
from promptshear.models.asking import RefusedError, unrefused
from promptshear.models.base import Query, Value
from promptshear.prompts.template import Prompt
from promptshear.tasks.base import UNREADABLE, Ask, Outcomes, Role, Task

Measure = Callable[[Sequence[Prompt], Sequence[Row], Ask], list[Outcomes]]
_NO_LABEL_LEAD = -20.0


class Answered(NamedTuple):
    pieces: list[Outcomes]  # Of the rows that were answered, in order.
    refused: dict[int, str]  # The place of each other row, and why.


def answered(
    measure: Measure, prompts: Sequence[Prompt], rows: Sequence[Row], ask: Ask
) -> list[Answered]:
    """Halving finds the refused rows, whichever model refused. Nothing is asked twice."""
    known: dict[tuple[Role, Query], Value] = {}

    def recording(role: Role, queries: Sequence[Query]) -> list[Value]:
        try:
            answers = ask(role, queries)
        except RefusedError as error:
            answers = error.answers
        known.update(zip(((role, query) for query in queries), answers, strict=True))
        return unrefused(answers)

    def cached(role: Role, queries: Sequence[Query]) -> list[Value]:
        if new := [query for query in queries if (role, query) not in known]:
            recording(role, new)
        return unrefused([known[role, query] for query in queries])

    def halving(prompt: Prompt, first: int, end: int) -> Answered:
        try:
            return Answered(measure([prompt], rows[first:end], cached), {})
        except RefusedError as error:
            if end - first == 1:
                return Answered([], {first: error.reason})
        middle = (first + end) // 2
        one, other = halving(prompt, first, middle), halving(prompt, middle, end)
        return Answered(one.pieces + other.pieces, one.refused | other.refused)

    with suppress(RefusedError):
        return [Answered([own], {}) for own in measure(prompts, rows, recording)]
    return [halving(prompt, 0, len(rows)) for prompt in prompts]


def with_losses(own: Answered, like: Outcomes) -> Outcomes:
    """A prompt's outcomes on every row. `like` holds the start's on the rows that were refused."""
    if not own.refused:
        return Outcomes.joined(own.pieces)
    blanks = {
        "values": min(0.0, like.values.min()),
        "outputs": "" if like.truth is None else None,
        "predicted": UNREADABLE,
        "logprobs": None if like.logprobs is None else -math.log(like.logprobs.shape[1]),
        "label_lead": _NO_LABEL_LEAD,
        "replies": "",
        "forms": "",
        "feedback": "",
        "cut_off": False,
    }
    held = {name: old for name, old in vars(like).items() if name in blanks and old is not None}
    lost = replace(like, **{name: np.full_like(old, blanks[name]) for name, old in held.items()})
    whole = Outcomes.joined([*own.pieces, lost])
    places = [*(place for place in range(len(whole)) if place not in own.refused), *own.refused]
    return whole[np.argsort(places).tolist()]


def none_answered(reasons: Iterable[str]) -> UsageError:
    return UsageError(
        f"The server answered none of the rows: {next(iter(reasons))} Change the prompt or the "
        "request options, or choose another model."
    )


@dataclass
class Refusals:
    """What was refused during one search. A replay meets the same, since refusals are stored."""

    start: Prompt
    table: Sequence[Row]
    pool: Sequence[int]  # The rows that any request may use.
    rows: dict[int, str] = field(default_factory=dict)  # Those set aside, and why.
    prompts: dict[Prompt, str] = field(default_factory=dict)
    _substitutes: dict[int, int] = field(default_factory=dict)

    def measure(
        self, task: Task, prompts: Sequence[Prompt], places: Sequence[int], ask: Ask
    ) -> list[Outcomes]:
        """A method needs an outcome for each place, so another row takes that of one set aside."""
        while True:
            used = [self._in_place_of(place, places, task) for place in places]
            rows = [self.table[place] for place in used]
            found = answered(task.measure, prompts, rows, ask)
            doubtful = sorted({index for own in found for index in own.refused})
            if not doubtful:
                return [own.pieces[0] for own in found]
            [start] = answered(task.measure, [self.start], [rows[i] for i in doubtful], ask)
            if not start.refused:
                break
            self.rows |= {used[doubtful[index]]: why for index, why in start.refused.items()}
        for prompt, own in zip(prompts, found, strict=True):
            if own.refused:
                self.prompts[prompt] = next(iter(own.refused.values()))
        like = Outcomes.joined(start.pieces)
        return [with_losses(own, like[[doubtful.index(i) for i in own.refused]]) for own in found]

    def comparable(
        self, outcomes: dict[Prompt, Outcomes], places: Sequence[int]
    ) -> dict[Prompt, Outcomes]:
        """Without the prompts that were refused, and the rows that were set aside."""
        kept = [index for index, place in enumerate(places) if place not in self.rows]
        return {p: own[kept] for p, own in outcomes.items() if kept and p not in self.prompts}

    def _in_place_of(self, place: int, asked: Sequence[int], task: Task) -> int:
        """By choice a row that is paid for anyway, with the same answer and no other such use."""
        if place not in self.rows:
            return place
        if self._substitutes.get(place, place) in self.rows:
            wanted, taken = task.answer(self.table[place]), set(self._substitutes.values())
            others = [other for other in (*asked, *self.pool) if other not in self.rows]
            if not others:
                raise none_answered(self.rows.values())
            self._substitutes[place] = min(
                others,
                key=lambda o: (
                    bool(task.classes) and task.answer(self.table[o]) != wanted,
                    o in taken,
                ),
            )
        return self._substitutes[place]
