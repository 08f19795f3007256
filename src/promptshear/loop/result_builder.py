"""Put what a phase found into its result."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from promptshear.data.table import Row
from promptshear.loop.evaluator import Evaluator
from promptshear.loop.holdout import Tested
from promptshear.loop.lessons import Lessons
from promptshear.loop.refusals import Refusals
from promptshear.loop.selection import front
from promptshear.messages import counted, quoted
from promptshear.models.base import Usage
from promptshear.prepare.job import Job
from promptshear.prepare.row_filters import quoted_in
from promptshear.prompts import changes
from promptshear.prompts.program_texts import as_texts
from promptshear.prompts.template import Prompt
from promptshear.results import statistics
from promptshear.results.notes import empty_replies, refused_note
from promptshear.results.recommendation import recommend
from promptshear.results.result import (
    Ancestor,
    CallCost,
    Choice,
    Comparison,
    EarlierResult,
    Entry,
    Milestone,
    ModelRecord,
    Point,
    Result,
    Spent,
)
from promptshear.search.readout_search import Tuned
from promptshear.storage.spec import Spec
from promptshear.version import __version__

_UNCHANGED = Comparison(difference=0, interval=(0, 0), verdict="unchanged")


@dataclass(frozen=True)
class Findings:
    best: Prompt
    tuned: Tuned | None
    scores: dict[Prompt, float]  # The finalists', on the validation rows.
    history: list[Milestone]
    notes: list[str]
    refusals: Refusals
    lessons: Lessons


def assemble(
    job: Job,
    findings: Findings,
    tested: Tested,
    evaluator: Evaluator,
    usage: Usage,
    earlier: Sequence[Result],
    folder: Path,
) -> Result:
    spec, problem, task, rows = job.spec, job.problem, job.task, tested.rows
    start, best, tuned = job.start, findings.best, findings.tuned

    def point(prompt: Prompt) -> Point:
        return Point(
            prompt=as_texts(prompt) if job.program else task.layout.saved(prompt),
            length=problem.length(prompt),
            validation=findings.scores.get(prompt),
            parts=list(prompt.parts),
        )

    def entry(name: Choice, prompt: Prompt, **fitted: Any) -> Entry:
        outcomes, change = tested.outcomes[name], None
        if name == "best" and prompt == start:
            change = _UNCHANGED
        elif name != "start":
            change = statistics.compare(task, tested.outcomes["start"], outcomes, rows.test_groups)
        return Entry(
            **vars(point(prompt)) | fitted,
            test=statistics.measure(task, outcomes, rows.test_groups),
            tokens=None if job.program else tested.tokens[name],
            unreadable=outcomes.outputs.tolist().count(None),
            change=change,
            demonstrations=_demonstrations(spec, prompt),
        )

    entries: dict[Choice, Entry] = {"start": entry("start", start), "best": entry("best", best)}
    if tuned:
        entries["tuned"] = entry(
            "tuned",
            tuned.prompt,
            readout=tuned.readout,
            validation=tuned.score,
            cutoffs=statistics.cutoffs(tested.outcomes["tuned"]),
        )
    constant = None if rows.commonest is None else task.constant_score(rows.commonest, rows.test)
    prices = _call_costs(job, entries)
    costs = {
        name: prices[name].uncached
        if prices and prices["start"].uncached
        else own.input + own.output
        for name, own in tested.tokens.items()
    }
    if job.program:
        costs = {name: own.length for name, own in entries.items()}
    before = earlier[-1].spent if earlier else Spent()
    removed, added = _changes(start, best)
    return Result(
        version=__version__,
        answer=spec.record.answer,
        **recommend(entries, constant, costs)._asdict(),
        folder=folder,
        metric=task.metric,
        start=entries["start"],
        best=entries["best"],
        tuned=entries.get("tuned"),
        majority=constant,
        removed=removed,
        added=added,
        **findings.lessons._asdict(),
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
            workers=job.spec.settings.workers,
            calls=before.calls + usage.calls,
            usd=(before.usd or 0) + usage.usd if any(s.prices for s in job.servers) else None,
            missing_labels=before.missing_labels + usage.missing_labels,
        ),
        budget=str(evaluator.budget),
        split=rows.without(findings.refusals.rows, "refused").counts,
        model=_model(job),
        task=spec.record,
        settings=spec.settings,
        sources={name: source.given for name, source in spec.sources.items()},
        cost_per_thousand_calls=prices,
        notes=[*spec.notes, *findings.notes, *_notes(job, findings, tested, usage)],
        earlier=[EarlierResult(budget=r.budget, best=r.best, tuned=r.tuned) for r in earlier],
    )


def _changes(start: Prompt, best: Prompt) -> tuple[list[str], list[str]]:
    """The text that was removed, and that was added besides new demonstrations."""
    new = set(best.demonstrations) - set(start.demonstrations)
    texts = [start.text, best.text]
    if new:
        texts = [
            "".join("\n" if p.kind == "turn" else p.shown for p in own.parts if p.row not in new)
            for own in (start, best)
        ]
    found = [(change.kind, change.text.strip()) for change in changes.compare(*texts)]
    removed, added = ([t for kind, t in found if t and kind == own] for own in ("removed", "added"))
    return removed, added


def _demonstrations(spec: Spec, prompt: Prompt) -> list[int]:
    """DATA's rows in the prompt, whether the search or the user put them there."""
    quoted = quoted_in(prompt, spec.rows.table[: spec.rows.data_rows], spec.record.inputs)
    return sorted(spec.rows.numbers[row] for row in quoted.union(prompt.demonstrations))


def _later(milestone: Milestone, by: Spent) -> Milestone:
    shifted = {"tokens": milestone.tokens + by.tokens, "seconds": milestone.seconds + by.seconds}
    return milestone.model_copy(update=shifted | {"calls": milestone.calls + by.calls})


def _model(job: Job) -> ModelRecord:
    info = job.target.final.info
    return ModelRecord(
        name=info.name,
        identity=info.identity,
        search_precision=job.target.search.info.precision,
        final_precision=info.precision,
        length_unit=info.length_unit,
        chat=info.chat,
        masked=info.masked,
        dialect=job.target.dialect,
    )


def _call_costs(job: Job, entries: dict[Choice, Entry]) -> dict[str, CallCost] | None:
    server, dialect = job.target.server, job.target.dialect
    if not (server and server.prices and dialect):
        return None
    costs: dict[str, CallCost] = {}
    for name, entry in entries.items():
        prompt, tokens = entry.template, entry.tokens
        assert tokens
        # Only what comes before the row is the same in every call, and so can be cached.
        fixed = next((i for i, part in enumerate(prompt.parts) if part.kind == "slot"), None)
        own = dialect.tokens_per_character * len(Prompt(prompt.parts[:fixed]).bare)
        prefix = min(tokens.input, own + min(server.tool_tokens, dialect.overhead_tokens))
        uncached, cached = server.prices.per_thousand_calls(
            prefix, tokens.input - prefix, tokens.output
        )
        costs[name] = CallCost(uncached=uncached, cached=cached)
    return costs


def _notes(job: Job, findings: Findings, tested: Tested, usage: Usage) -> list[str]:
    problem, dialect = job.problem, job.target.dialect
    notes = []
    if len(findings.scores) < 2 and findings.best == job.start:
        notes.append(
            "Nothing changed: no other prompt was scored in full, or none kept every class and the "
            "form of the replies. Give a larger --budget."
        )
    elif findings.best == job.start:
        notes.append("Nothing changed: no prompt did better than the start on validation.")
    if problem.too_long(findings.best):
        notes.append(
            f"--max-length {problem.limits.max_length} was missed: the best prompt's length is "
            f"{problem.length(findings.best)}. Raise the budget, freeze less, or allow free edits "
            "with --unit word."
        )
    if dialect and dialect.route == "text" and dialect.reason and job.asks_for_ranking:
        notes.append(f"Labels were read from the replies' text, since {dialect.reason}.")
    if lost := len(job.spec.rows.test) - len(tested.rows.test) - len(tested.set_aside):
        notes.append(
            f"Left {counted(lost, 'row')} out of the test: too long behind the new prompt."
        )
    notes += _refusal_notes(job, findings.refusals, tested)
    if usage.cut_thoughts:
        notes.append(
            f"Reasoning used up the token limit {counted(usage.cut_thoughts, 'time')}, and the "
            "request was sent again with more room. Allow for that in production."
        )
    if usage.overrun:
        notes.append(f"The server ignores token limits: one reply took {usage.overrun:,} tokens.")
    if usage.missing_labels:
        notes.append(
            f"In {counted(usage.missing_labels, 'answer')} a label was missing from the server's "
            "top list, and took the lowest listed log-probability."
        )
    for name, outcomes in tested.outcomes.items():
        if unreadable := sum(output is None for output in outcomes.outputs):
            replies = outcomes.replies
            first = (
                ""
                if replies is None
                else f", such as {quoted(replies[outcomes.outputs.tolist().index(None)])}"
            )
            notes.append(
                f"{name}: {counted(unreadable, 'test row')} got no readable answer{first}."
            )
        if (empty := empty_replies(outcomes) - tested.lost.get(name, 0)) > 0:
            notes.append(f"{name}: the reply to {counted(empty, 'test row')} was empty.")
        if outcomes.cut_off is not None and (cut := int(outcomes.cut_off.sum())):
            notes.append(f"{name}: --max-tokens cut off the reply to {counted(cut, 'test row')}.")
    return notes


def _refusal_notes(job: Job, refusals: Refusals, tested: Tested) -> list[str]:
    rows = job.spec.rows

    def opening(row: Row) -> str:
        return quoted(" ".join(row[name] for name in job.task.inputs))

    searched = {
        f"row {rows.numbers[place]} of {'DATA' if place < rows.data_rows else '--validation'} "
        f"({opening(rows.table[place])})": why
        for place, why in sorted(refusals.rows.items())
    }
    failed = "The program raised on" if job.program else "The server would not answer"
    refused = "program raised with" if job.program else "server refused"
    notes = refused_note(list(searched.items()), "for every prompt", "row", failed)
    held_out = [(opening(row), why) for row, why in tested.set_aside]
    notes += refused_note(held_out, "for every prompt", "test row", failed)
    if reasons := list(refusals.prompts.values()):
        notes.append(
            f"The {refused} {counted(len(reasons), 'candidate')}, which could not win. The "
            f"first reason: {reasons[0]!r}"
        )
    for name, count in tested.lost.items():
        notes.append(
            f"{name}: the {refused} {counted(count, 'test row')} that it answered behind the "
            "start, which counts as wrong."
        )
    return notes
