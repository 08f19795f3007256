"""Put what a phase found into its result."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from promptshear.loop.evaluator import Evaluator
from promptshear.loop.selection import front
from promptshear.messages import counted
from promptshear.models.base import Usage
from promptshear.prepare.job import Workbench
from promptshear.prepare.row_filters import quoted_in
from promptshear.prompts import changes
from promptshear.prompts.template import Prompt
from promptshear.results import statistics
from promptshear.results.result import (
    Ancestor,
    CallCost,
    Comparison,
    EarlierResult,
    Entry,
    Milestone,
    ModelRecord,
    Point,
    Result,
    Spent,
    TestOutcomes,
)
from promptshear.search.readout_search import Tuned
from promptshear.storage.spec import Spec
from promptshear.tasks.base import Outcomes
from promptshear.tasks.classification.task import Classification

_UNCHANGED = Comparison(difference=0, interval=(0, 0), verdict="unchanged")


@dataclass(frozen=True)
class Findings:
    best: Prompt
    tuned: Tuned | None
    scores: dict[Prompt, float]  # The finalists', on the validation rows.
    history: list[Milestone]
    notes: list[str]


def assemble(
    bench: Workbench,
    findings: Findings,
    tested: dict[str, Outcomes],
    evaluator: Evaluator,
    usage: Usage,
    earlier: Sequence[Result],
) -> Result:
    spec, problem, task = bench.spec, bench.problem, bench.task
    start, best, tuned = bench.start, findings.best, findings.tuned

    def point(prompt: Prompt) -> Point:
        return Point(
            prompt=prompt.text,
            length=problem.length(prompt),
            validation=findings.scores.get(prompt),
            parts=list(prompt.parts),
        )

    def entry(name: str, prompt: Prompt) -> Entry:
        change = None
        if name == "best" and prompt == start:
            change = _UNCHANGED
        elif name != "start":
            change = statistics.compare(task, tested["start"], tested[name], spec.record.classes)
        return Entry(
            **vars(point(prompt)),
            test=statistics.measure(task, tested[name]),
            change=change,
            demonstrations=_demonstrations(spec, prompt),
        )

    entries = {"start": entry("start", start), "best": entry("best", best)}
    if tuned:
        fitted = {"readout": tuned.readout, "validation": tuned.score}
        entries["tuned"] = entry("tuned", tuned.prompt).model_copy(update=fitted)
    before = earlier[-1].spent if earlier else Spent()
    differences = changes.compare(start.text, best.text)
    return Result(
        metric=task.metric,
        start=entries["start"],
        best=entries["best"],
        tuned=entries.get("tuned"),
        majority=_majority(bench),
        removed=[c.text.strip() for c in differences if c.kind == "removed" and c.text.strip()],
        added=[c.text.strip() for c in differences if c.kind == "added" and c.text.strip()],
        front=[point(prompt) for prompt in front(problem, findings.scores)],
        history=[
            *(earlier[-1].history if earlier else []),
            *(_later(milestone, before) for milestone in findings.history),
        ],
        lineage=[Ancestor(edit=p.edit, length=problem.length(p)) for p in best.lineage()],
        spent=Spent(
            tokens=before.tokens + usage.tokens,
            candidates=before.candidates + evaluator.candidates,
            seconds=before.seconds + evaluator.seconds,
            workers=bench.spec.settings.workers,
            calls=before.calls + usage.calls,
            usd=(before.usd or 0) + usage.usd if any(s.prices for s in bench.servers) else None,
            missing_labels=before.missing_labels + usage.missing_labels,
        ),
        budget=str(evaluator.budget),
        split=spec.split,
        model=_model(bench),
        task=spec.record,
        settings=spec.settings,
        sources={name: source.given for name, source in spec.sources.items()},
        cost_per_thousand_calls=_call_costs(bench, {"start": start, "best": best}),
        notes=[*spec.notes, *findings.notes, *_notes(bench, findings, tested, usage)],
        earlier=[EarlierResult(budget=r.budget, best=r.best, tuned=r.tuned) for r in earlier],
    )


def outcomes_by_row(bench: Workbench, tested: dict[str, Outcomes]) -> TestOutcomes:
    return TestOutcomes(
        rows=bench.spec.test,
        outputs={name: outcomes.outputs.tolist() for name, outcomes in tested.items()},
        values={name: outcomes.values.tolist() for name, outcomes in tested.items()},
    )


def _demonstrations(spec: Spec, prompt: Prompt) -> list[int]:
    """DATA's rows in the prompt, whether the search or the user put them there."""
    quoted = quoted_in(prompt, spec.table[: spec.data_rows], spec.record.inputs)
    return sorted(spec.numbers[row] for row in quoted.union(prompt.demonstrations))


def _later(milestone: Milestone, by: Spent) -> Milestone:
    shifted = {"tokens": milestone.tokens + by.tokens, "seconds": milestone.seconds + by.seconds}
    return milestone.model_copy(update=shifted)


def _majority(bench: Workbench) -> float | None:
    task, spec = bench.task, bench.spec
    if not isinstance(task, Classification) or spec.commonest is None:
        return None
    always = np.full(len(spec.test), task.classes.index(spec.commonest))
    return task.score(task.from_choices(always, task.truth(spec.test)))


def _model(bench: Workbench) -> ModelRecord:
    info = bench.target.final.info
    return ModelRecord(
        name=info.name,
        identity=info.identity,
        search_precision=bench.target.search.info.precision,
        final_precision=info.precision,
        length_unit=info.length_unit,
        chat=info.chat,
        masked=info.masked,
        dialect=bench.target.dialect,
    )


def _call_costs(bench: Workbench, prompts: dict[str, Prompt]) -> dict[str, CallCost] | None:
    server, dialect = bench.target.server, bench.target.dialect
    if not (server and server.prices and dialect):
        return None
    costs = {}
    for name, prompt in prompts.items():
        usage = bench.cost(prompt, bench.spec.test, scored=False)
        # Only what comes before the row is the same in every call, and so can be cached.
        fixed = next((i for i, part in enumerate(prompt.parts) if part.kind == "slot"), None)
        prefix = dialect.tokens_per_character * len(Prompt(prompt.parts[:fixed]).text)
        rest = (usage.tokens - usage.output_tokens) / usage.calls - prefix
        uncached, cached = server.prices.per_thousand_calls(
            prefix, rest, usage.output_tokens / usage.calls
        )
        costs[name] = CallCost(uncached=uncached, cached=cached)
    return costs


def _notes(
    bench: Workbench, findings: Findings, tested: dict[str, Outcomes], usage: Usage
) -> list[str]:
    problem, dialect = bench.problem, bench.target.dialect
    notes = []
    if len(findings.scores) < 2 and findings.best == bench.start:
        notes.append("Nothing changed: no other prompt was scored in full. Give a larger --budget.")
    elif findings.best == bench.start:
        notes.append("Nothing changed: no prompt did better than the start on validation.")
    if problem.too_long(findings.best):
        notes.append(
            f"--max-length {problem.max_length} was missed: the best prompt's length is "
            f"{problem.length(findings.best)}. Raise the budget, or freeze less."
        )
    if dialect and dialect.route == "text" and dialect.reason and bench.task.labels:
        notes.append(f"Labels were read from the replies' text, since {dialect.reason}.")
    if usage.missing_labels:
        notes.append(
            f"In {counted(usage.missing_labels, 'answer')} a label was missing from the server's "
            "top list, and took the lowest listed log-probability."
        )
    for name, outcomes in tested.items():
        if unreadable := sum(output is None for output in outcomes.outputs):
            notes.append(f"{name}: {counted(unreadable, 'test row')} got no readable answer.")
        if outcomes.cut_off is not None and (cut := int(outcomes.cut_off.sum())):
            notes.append(f"{name}: --max-tokens cut off the reply to {counted(cut, 'test row')}.")
    return notes
