"""The final test: the only place where test rows meet a model."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby

import numpy as np

from promptshear.data.table import Row
from promptshear.errors import RunStoppedError
from promptshear.loop.evaluator import Evaluator
from promptshear.loop.refusals import answered, none_answered, with_losses
from promptshear.models.asking import RefusedError
from promptshear.models.base import Query, ReadFeatures, Value
from promptshear.prepare.job import Job
from promptshear.prepare.row_filters import estimated_spare, overflowing, without_long_rows
from promptshear.prompts.template import Prompt
from promptshear.results.result import CallTokens, Choice, TestOutcomes
from promptshear.search.readout_search import Tuned
from promptshear.search.requests import BudgetSpent
from promptshear.storage.spec import RowSplit
from promptshear.tasks.base import Outcomes, Role, Task

_ROWS_PER_REQUEST = 100
_TRIAL_ROWS = 20  # Enough to see whether low precision leaves most answers in doubt.
_LEAST_RESCORED = 20  # These measure how far low precision moves a margin.
_LEAST_MARGIN = 0.2  # In nats. Below it an answer is always in doubt.
_SAFETY = 2.0  # So is one within this many times the largest error seen.

Entrant = tuple[Prompt, Task]


class UnpaidTestError(RunStoppedError):
    """A server billed so much more than planned that the budget ran out during the test."""


@dataclass
class Tested:
    rows: RowSplit  # Without the test rows that no longer fit behind a prompt that has grown.
    outcomes: dict[Choice, Outcomes] = field(default_factory=dict)
    tokens: dict[Choice, CallTokens] = field(default_factory=dict)
    set_aside: list[tuple[Row, str]] = field(default_factory=list)  # Refused rows, and why.
    lost: dict[Choice, int] = field(default_factory=dict)  # Rows refused behind that prompt only.

    def by_row(self) -> TestOutcomes:
        found = self.outcomes.items()
        return TestOutcomes(
            rows=self.rows.test,
            outputs={name: own.outputs.tolist() for name, own in found},
            values={name: own.values.tolist() for name, own in found},
            replies={name: own.replies.tolist() for name, own in found if own.replies is not None},
        )


def test(
    job: Job, best: Prompt, tuned: Tuned | None, evaluator: Evaluator, show: Callable[[float], None]
) -> Tested:
    """Every output is the one that the final model gives, whichever precision first found it."""
    task = job.task.without_scores() if job.target.server else job.task
    cases: dict[Choice, Entrant] = {"start": (job.start, task), "best": (best, task)}
    if tuned:
        cases["tuned"] = (tuned.prompt, task.with_readout(tuned.readout))
    tested = Tested(_fitting(job, [prompt for prompt, _ in cases.values()]))
    rows, final = tested.rows.test, job.models(final=True)
    try:
        rough = {}
        if job.target.search is not job.target.final:
            rough = {n: case for n, case in cases.items() if _has_margins(case, rows, evaluator)}
            _score(rough, tested, evaluator, lambda share: show(0.7 * share))
        for model in job.models().values():
            if model not in final.values():
                model.release()
        evaluator.models = final
        for name, case in rough.items():
            tested.outcomes[name] = _confirmed(case, rows, tested.outcomes[name], evaluator)
        _score({n: case for n, case in cases.items() if n not in rough}, tested, evaluator, show)
    except BudgetSpent:
        raise UnpaidTestError(
            "The final test needs more than is left of the budget. Add to it with "
            "`promptshear resume RUN --budget AMOUNT`, in the same unit."
        ) from None
    tested.outcomes = {name: tested.outcomes[name] for name in cases}
    return tested


def _fitting(job: Job, prompts: Sequence[Prompt]) -> RowSplit:
    rows, model = job.spec.rows, job.target.final
    unfit: set[int] = set()
    for prompt in set(prompts) - {job.start}:
        unfit.update(overflowing(model, job.task, prompt, rows.test))
        if model.info.billed and len(prompt.bare) > len(job.start.bare):
            for place, row in enumerate(rows.test):
                spare = partial(estimated_spare, model, job.task, row=row)
                if spare(prompt) < 0 <= spare(job.start):
                    unfit.add(place)
    return without_long_rows(rows, {len(rows.table) + place for place in unfit})


def _score(
    cases: dict[Choice, Entrant],
    tested: Tested,
    evaluator: Evaluator,
    show: Callable[[float], None],
) -> None:
    rows = tested.rows.test
    pieces: dict[Choice, list[Outcomes]] = {name: [] for name in cases}
    asked: dict[Choice, list[Query]] = {name: [] for name in cases}
    refused: dict[int, str] = {}

    def ask(name: Choice, role: Role, queries: Sequence[Query]) -> list[Value]:
        asked[name] += queries if role == "target" else []
        return evaluator.ask(role, queries)

    for first in range(0, len(rows) if cases else 0, _ROWS_PER_REQUEST):
        batch = rows[first : first + _ROWS_PER_REQUEST]
        show(first / len(rows))
        # Asked for at once, prompts that differ only after the row read it once. `tuned` goes
        # first: it must compute its rows' states anyway, and leaves their keys in the cache.
        queries = [task.query(p, row) for p, task in reversed(cases.values()) for row in batch]
        for kind, alike in groupby(queries, lambda query: type(query.question)):
            with suppress(RefusedError):
                evaluator.ask("target", list(alike), keep_caches=kind is ReadFeatures)
        for name, (prompt, task) in cases.items():
            [own] = answered(task.measure, [prompt], batch, partial(ask, name))
            if name == "start":
                refused |= {first + place: why for place, why in own.refused.items()}
                batch = [row for place, row in enumerate(batch) if place not in own.refused]
                if not batch:
                    break
                own = own._replace(refused={})
            if own.refused:
                tested.lost[name] = tested.lost.get(name, 0) + len(own.refused)
                pieces[name].append(with_losses(own, pieces["start"][-1][list(own.refused)]))
            else:
                pieces[name].append(Outcomes.joined(own.pieces))
    if len(refused) == len(rows):
        raise none_answered(refused.values())
    if refused:
        tested.set_aside = [(rows[place], why) for place, why in refused.items()]
        tested.rows = tested.rows.without({len(tested.rows.table) + p for p in refused}, "refused")
    for name, outcomes in pieces.items():
        tested.outcomes[name] = Outcomes.joined(outcomes)
        calls = max(1, len(tested.rows.test) - tested.lost.get(name, 0))
        read, generated = np.sum(evaluator.token_counts(asked[name]), axis=0) / calls
        tested.tokens[name] = CallTokens(input=read, output=generated)


def _has_margins(case: Entrant, rows: Sequence[Row], evaluator: Evaluator) -> bool:
    prompt, task = case
    if not task.has_probabilities or len(rows) < 3 * _LEAST_RESCORED:
        return False
    [trial] = task.measure([prompt], rows[:_TRIAL_ROWS], evaluator.ask)
    return bool(np.median(task.margins(trial)) > 2 * _LEAST_MARGIN)


def _confirmed(
    case: Entrant, rows: Sequence[Row], rough: Outcomes, evaluator: Evaluator
) -> Outcomes:
    """Score again, closest calls first, until the rest are too clear for rounding to change."""
    prompt, task = case
    margins = task.margins(rough)
    order = np.argsort(margins, kind="stable")
    pieces: list[Outcomes] = []
    done, doubt = 0, _LEAST_MARGIN
    least = int(np.sum(margins <= 0)) + _LEAST_RESCORED
    while (count := min(len(rows), max(least, int(np.sum(margins < doubt))))) > done:
        places = order[done:count]
        pieces += task.measure([prompt], [rows[place] for place in places], evaluator.ask)
        signs = np.where(pieces[-1].outputs == rough.outputs[places], 1, -1)
        errors = np.abs(signs * task.margins(pieces[-1]) - margins[places])[margins[places] > 0]
        done, doubt = count, max(doubt, _SAFETY * errors.max(initial=0))
    return Outcomes.joined([*pieces, rough[order[done:].tolist()]])[np.argsort(order).tolist()]
