"""Score a finished prompt without each of its pieces. It reads DATA's rows and chooses nothing."""

import random
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from promptshear.config.budget import Budget
from promptshear.config.callback import Callback, Status
from promptshear.data.groups import input_key
from promptshear.data.split import interleave
from promptshear.data.table import Row
from promptshear.errors import UsageError
from promptshear.inference.ablations import cuts, mentions, sendable, without_answers
from promptshear.loop.evaluator import Evaluator
from promptshear.loop.refusals import Refusals
from promptshear.messages import counted
from promptshear.models.base import Usage
from promptshear.prepare.job import Job
from promptshear.prompts.template import Prompt
from promptshear.prompts.units import Units
from promptshear.results import statistics
from promptshear.results.explanation import (
    Explanation,
    Importance,
    LabelAnalysis,
    Piece,
)
from promptshear.results.result import Choice, Entry, Result
from promptshear.search.requests import BudgetSpent
from promptshear.storage import trust
from promptshear.storage.documents import read_spec, save_explanation
from promptshear.storage.store import Store
from promptshear.tasks.base import Outcomes, Task

_SECONDS = 60
_MOST_BILLED_TOKENS = 500_000
_LEAST_ROWS = 12  # With fewer to spend on each word, larger pieces are measured.
_MOST_ROWS = 200
_MARGIN = 1.1  # A server's tokens are counted without its tokenizer.
_QUERIES_PER_REQUEST = 300
_FIRST_PHASE = -1_000_000  # In the store's journal, clear of the searches and their tests.


def explain(
    result: Result,
    use: Choice,
    budget: str | None,
    trusted: bool,
    callback: Callback,
    objects: Mapping[str, str] = {},
) -> Explanation:
    entry, given = result.entry(use), None if budget is None else Budget.parse(budget)
    spec = read_spec(result.folder)
    trust.require(result.folder, spec.settings, trusted)
    study = _Study(Job.open(spec, objects), result, entry)
    allowed = given or study.default_budget()
    name, units, rows = study.plan(allowed)
    callback.note(
        f"Measuring {counted(len(units), name)} on {counted(len(rows), 'row')} of DATA. "
        f"Budget: {allowed}."
    )
    if given is None:
        study.confirm(allowed, callback)
    variants = [units.without([unit]) for unit in range(len(units))]
    with closing(Store.open(result.folder)) as store:
        # A phase of its own: stored answers are free, and no earlier cost is charged again.
        phase = min([_FIRST_PHASE, *(step.phase for step in store.steps())]) - 1
        evaluator = Evaluator(store, study.job.models(), allowed, phase)
        found = study.score([*study.always, *variants], rows, evaluator, callback)
        if study.prompt not in found:
            raise UsageError(f"A budget of {allowed} ran out at once. Give a larger --budget.")
        whole = found.pop(study.prompt)
        worths = {prompt: _worth(study.task, whole, own) for prompt, own in found.items()}
        notes = [f"Words were too many for the budget, so each {name} was measured whole."]
        notes *= name != "word"
        if missed := sum(variant not in worths for variant in variants):
            notes.append(f"The budget ran out with {counted(missed, name)} unmeasured.")
        explanation = Explanation(
            use=use,
            metric=result.metric,
            score=study.task.score(whole),
            rows=len(rows),
            unit=name,
            pieces=_pieces(units, [worths.get(variant) for variant in variants]),
            labels=study.label_analysis(worths),
            tokens=evaluator.usage.tokens,
            usd=None if result.spent.usd is None else evaluator.usage.usd,
            notes=notes,
        )
        save_explanation(store, result, explanation)
    return explanation


@dataclass(frozen=True)
class _Study:
    job: Job
    result: Result
    entry: Entry

    @cached_property
    def prompt(self) -> Prompt:
        return self.entry.template

    @cached_property
    def task(self) -> Task:
        return self.job.task.with_readout(self.entry.readout)

    @property
    def always(self) -> list[Prompt]:
        """The prompts that are scored however the prompt is cut."""
        return list(dict.fromkeys([self.prompt, *self._without_answers]))

    def default_budget(self) -> Budget:
        """A minute at the run's own pace, or less if that measures every word on every row."""
        _, words = next(cuts(self.prompt, self.task.labels))
        tokens = min(_SECONDS * self._tokens_per_second, self._tokens(words, len(self._rows)))
        if self.job.test_is_billed:
            tokens = min(tokens, _MOST_BILLED_TOKENS)
        return Budget(amount=-(-tokens // 1000) * 1000, unit="tokens")

    def confirm(self, budget: Budget, callback: Callback) -> None:
        asked = (b.server for role, b in self.job.backends.items() if role != "rewriter")
        remote = [server.host for server in asked if server and not server.is_local]
        if remote and not callback.confirm(
            f"Send rows to {', '.join(remote)} and spend up to {budget}?"
        ):
            raise UsageError(
                f"{remote[0]} is not on this machine and may charge. Say what to spend, such as "
                f"--budget {budget.amount:.0f}-tokens."
            )

    def plan(self, budget: Budget) -> tuple[str, Units, list[Row]]:
        """The finest cut that the budget can score on enough rows, and as many rows as it can."""
        tokens = budget.amount * self._tokens_per_unit(budget)
        for name, units in cuts(self.prompt, self.task.labels):
            if budget.unit == "candidates" and len(units) + len(self.always) - 1 > budget.amount:
                continue
            counts = range(1, len(self._rows) + 1)
            least = min(_LEAST_ROWS, len(counts))
            if self._tokens(units, least) <= tokens:
                rows = bisect_right(counts, tokens, key=lambda n: self._tokens(units, n))
                return name, units, self._rows[:rows]
        raise UsageError(
            f"A budget of {budget} is too small to explain this prompt. Give at least --budget "
            f"{self._tokens(units, _LEAST_ROWS) + 1:.0f}-tokens."
        )

    def score(
        self,
        prompts: Sequence[Prompt],
        rows: Sequence[Row],
        evaluator: Evaluator,
        callback: Callback,
    ) -> dict[Prompt, Outcomes]:
        """As many of the prompts as the budget allows, in order."""
        found: dict[Prompt, Outcomes] = {}
        size = max(1, _QUERIES_PER_REQUEST // len(rows))
        prompts = list(dict.fromkeys(prompts))
        places = range(len(rows))
        refusals = Refusals(sendable(self.prompt), rows, places)
        while waiting := prompts[len(found) :]:
            share = len(found) / len(prompts)
            callback.update(Status("Scoring", share, len(found), None, self.entry.length))
            # The whole prompt goes alone, which tells a budget in seconds the model's pace.
            batch = waiting[: size if found else 1]
            with suppress(BudgetSpent):
                outcomes = refusals.measure(
                    self.task, list(map(sendable, batch)), places, evaluator.ask
                )
                found.update(zip(batch, outcomes, strict=True))
                continue
            if len(batch) == 1:
                break
            size = len(batch) // 2
        kept = [place for place in places if place not in refusals.rows]
        return {prompt: own[kept] for prompt, own in found.items()}

    def label_analysis(self, worths: dict[Prompt, Importance]) -> LabelAnalysis | None:
        if not self.task.labels:
            return None
        start, (words, lines) = self.job.start, self._without_answers
        return LabelAnalysis(
            mentions={w: (mentions(start, w), mentions(self.prompt, w)) for w in self.task.labels},
            without_words=worths.get(words),
            without_output_lines=worths.get(lines),
        )

    @cached_property
    def _without_answers(self) -> tuple[Prompt, ...]:
        if not self.task.labels:
            return ()
        query = self.job.problem.query(self.job.start)
        return without_answers(self.prompt, self.task.labels, query)

    @cached_property
    def _rows(self) -> list[Row]:
        """Shuffled afresh, since the search leant hardest on the first rows of its own order."""
        spec, inputs = self.job.spec, self.result.task.inputs
        quoted = {input_key(spec.rows.table[row], inputs) for row in self.prompt.demonstrations}
        places = [
            row for row in spec.rows.search if input_key(spec.rows.table[row], inputs) not in quoted
        ]
        classes = [self.task.labels and self.task.answer(spec.rows.table[row]) for row in places]
        order = interleave(places, list(map(str, classes)), random.Random(spec.settings.seed + 1))
        return [spec.rows.table[row] for row in order[:_MOST_ROWS]]

    def _tokens(self, units: Units, rows: int) -> float:
        """No prompt costs more than the whole one."""
        return _MARGIN * (len(units) + len(self.always)) * self._cost(rows).tokens

    def _cost(self, rows: int) -> Usage:
        return self.job.cost(self.prompt, self._rows[:rows])

    @property
    def _tokens_per_second(self) -> float:
        return self.result.spent.tokens / max(self.result.spent.seconds, 1e-3)

    def _tokens_per_unit(self, budget: Budget) -> float:
        match budget.unit:
            case "seconds":
                return self._tokens_per_second
            case "candidates":
                return np.inf
            case "usd":
                if not (self.job.servers and all(s.prices for s in self.job.servers)):
                    raise UsageError(
                        "A budget in money needs a run that was given --price. Give it in tokens."
                    )
                usage = self._cost(_LEAST_ROWS)
                return usage.tokens / usage.usd if usage.usd else np.inf
        return 1.0


def _worth(task: Task, whole: Outcomes, without: Outcomes) -> Importance:
    change = statistics.compare(task, without, whole)
    chances = [
        float(np.exp(own.logprobs[np.arange(len(own)), own.truth]).mean())
        for own in (whole, without)
        if own.logprobs is not None
    ]
    probability = chances[0] - chances[1] if chances else None
    return Importance(score=change.difference, interval=change.interval, probability=probability)


def _pieces(units: Units, worths: Sequence[Importance | None]) -> list[Piece]:
    def text(start: int, stop: int | None) -> str:
        return "".join(part.shown for part in units.pieces[start:stop])

    pieces, done = [], 0
    for group, worth in zip(units.groups, worths, strict=True):
        pieces.append(Piece(text=text(done, group[0])))
        done = group[-1] + 1
        pieces.append(Piece(text=text(group[0], done), worth=worth))
    return [piece for piece in (*pieces, Piece(text=text(done, None))) if piece.text]
