"""The final test: the only place where test rows meet a model."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from promptshear.errors import RunStoppedError
from promptshear.loop.evaluator import Evaluator
from promptshear.loop.summary import Findings
from promptshear.messages import counted
from promptshear.prepare.job import Workbench
from promptshear.prepare.row_filters import estimated_spare, overflowing
from promptshear.search.requests import BudgetSpent
from promptshear.tasks.base import Outcomes
from promptshear.tasks.classification.task import Classification

_ROWS_PER_REQUEST = 100


class UnpaidTestError(RunStoppedError):
    """A server billed so much more than planned that the budget ran out during the test."""


def testable(bench: Workbench, findings: Findings) -> Workbench:
    """Without the test rows that no longer fit the context behind a prompt that has grown."""
    spec, model = bench.spec, bench.target.final
    unfit: set[int] = set()
    for prompt in {findings.best, *([findings.tuned.prompt] if findings.tuned else [])}:
        unfit.update(overflowing(model, bench.task, prompt, spec.test))
        if model.info.billed and len(prompt.bare) > len(bench.start.bare):
            for place, row in enumerate(spec.test):
                spare = partial(estimated_spare, model, bench.task, row=row)
                if spare(prompt) < 0 <= spare(bench.start):
                    unfit.add(place)
    if not unfit:
        return bench
    spec = spec.without_long_rows({len(spec.table) + place for place in unfit})
    note = f"Left {counted(len(unfit), 'row')} out of the test: too long behind the new prompt."
    return replace(bench, spec=spec.model_copy(update={"notes": [*spec.notes, note]}))


def test(
    bench: Workbench, findings: Findings, evaluator: Evaluator, show: Callable[[float], None]
) -> dict[str, Outcomes]:
    """The outcomes of start, best and, if there is one, tuned."""
    task, rows = bench.task, bench.spec.test
    entries = {"start": (bench.start, task), "best": (findings.best, task)}
    if findings.tuned and isinstance(task, Classification):
        entries["tuned"] = (findings.tuned.prompt, replace(task, readout=findings.tuned.readout))
    pieces: dict[str, list[Outcomes]] = {name: [] for name in entries}
    for first in range(0, len(rows), _ROWS_PER_REQUEST):
        batch = rows[first : first + _ROWS_PER_REQUEST]
        show(first / len(rows))
        try:
            # Asked for at once, prompts that differ only after the row read it once.
            evaluator.ask("target", [t.query(p, r) for p, t in entries.values() for r in batch])
            for name, (prompt, reading) in entries.items():
                pieces[name] += reading.measure([prompt], batch, evaluator.ask)
        except BudgetSpent:
            raise UnpaidTestError(
                "The final test needs more than is left of the budget. Add to it with "
                "`promptshear resume RUN --budget AMOUNT`, in the same unit."
            ) from None
    return {name: Outcomes.joined(own) for name, own in pieces.items()}
