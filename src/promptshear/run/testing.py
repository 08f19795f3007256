"""The final test: the only place where test rows meet a model."""

from collections.abc import Callable
from dataclasses import replace

from promptshear.errors import RunStoppedError
from promptshear.run.evaluator import Evaluator
from promptshear.run.findings import Findings
from promptshear.run.workbench import Workbench
from promptshear.search.requests import BudgetSpent
from promptshear.tasks.base import Outcomes
from promptshear.tasks.classification import Classification

_ROWS_PER_REQUEST = 200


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
        for place, (name, (prompt, reading)) in enumerate(entries.items()):
            batch = rows[first : first + _ROWS_PER_REQUEST]
            show((first + len(batch) * place / len(entries)) / len(rows))
            try:
                pieces[name] += reading.measure([prompt], batch, evaluator.ask)
            except BudgetSpent:
                raise RunStoppedError(
                    "The final test needs more than is left of the budget. Add to it with "
                    "`promptshear resume --budget`."
                ) from None
    return {name: Outcomes.joined(own) for name, own in pieces.items()}
