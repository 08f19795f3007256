"""The rounds of the default search."""

import math
import random
from collections.abc import Callable, Sequence
from itertools import chain, count, cycle, zip_longest

import numpy as np
from pydantic import Field

from promptshear.prompts import units as cutting
from promptshear.prompts.template import Prompt
from promptshear.prompts.units import Units
from promptshear.search.auto import pruning, wording
from promptshear.search.auto.demonstrations import demonstration_edits, donors
from promptshear.search.auto.edits import Anatomy, Edit, applied, becoming
from promptshear.search.auto.fitness import MetricFitness, SmoothFitness
from promptshear.search.auto.race import Race
from promptshear.search.costs import Tally
from promptshear.search.method import Method, MethodSettings
from promptshear.search.problem import Problem
from promptshear.search.requests import (
    Announce,
    CheckBudget,
    FindWords,
    RankEdits,
    Score,
    Steps,
)
from promptshear.search.rewriting import Rewriter
from promptshear.tasks.base import Outcomes

_ROUND_SHARE = 0.07  # Of the budget, for one race, within the next two bounds.
_LEAST_PASSES, _MOST_PASSES = 0.7, 3.0
_FIRST_PATIENCE = 0.85
_PATIENT_SHARE = 0.6  # Of the search. By then only the prompt as it stands counts.
_PATIENT_ROUNDS = 8
_LEAST_GAIN = 0.002
_SHIFT_ROWS = 3  # Enough to measure how an edit shifts the labels' scores.
_COARSE_ROWS = 14
_GRADIENT_ROWS = 6
_FINALISTS = 3
_READOUT_RIVALS = 9


class AutoSettings(MethodSettings):
    length_cost: float = Field(
        2.0, ge=0, description="Points of fitness that the starting prompt's length is worth."
    )
    stale_rounds: int = Field(5, ge=1, description="Stop after this many rounds without a gain.")
    rewrites: int = Field(6, ge=1, description="Rewrites asked for in a round.")
    gradients: bool = Field(True, description="Rank deletions by a backward pass, where possible.")
    shifts: bool = Field(True, description="Forecast an edit from how it shifts label scores.")
    wording: bool = Field(True, description="Try other templates, and add words.")
    demonstrations: bool = Field(True, description="Add and reorder demonstrations.")


class Auto(Method):
    Settings = AutoSettings
    settings: AutoSettings
    selection_share = 0.02
    default_tolerance = 1.0

    def __init__(self, problem: Problem, settings: AutoSettings, rng: random.Random) -> None:
        super().__init__(problem, settings, rng)
        self.donors = donors(problem) if settings.demonstrations else []
        self.rows = [row for row in problem.rows if row not in self.donors][: problem.pass_rows]
        self.finished: dict[Prompt, Outcomes] = {}
        self.rewriter = Rewriter(problem, rng) if problem.has_rewriter else None
        self.rewords = settings.wording and bool(problem.task.labels) and not problem.readable
        self.patience = 0.0
        self.round_tokens = 0.0
        self.most_rivals = math.inf

    def search(self) -> Steps[None]:
        problem = self.problem
        whole = yield CheckBudget()
        for prompt in dict.fromkeys([problem.start, *problem.earlier[:1]]):
            [self.finished[prompt]] = yield Score([prompt], self.rows)
        best, stale = -math.inf, 0
        for number, play in zip(count(), self._rounds(), strict=False):
            leader = self._leader(0.0)
            if (value := self._value(leader, 0.0)) > best:
                yield Announce(leader, problem.task.score(self.finished[leader]))
            stale = 0 if value > best + _LEAST_GAIN or self.patience else stale + 1
            best = max(best, value)
            left = yield CheckBudget()
            if stale >= self.settings.stale_rounds or left.candidates < 1:
                return
            progress = max(
                number / _PATIENT_ROUNDS,
                *(
                    (1 - a / b) / _PATIENT_SHARE
                    for a, b in zip(left, whole, strict=True)
                    if b < math.inf
                ),
            )
            self.patience = _FIRST_PATIENCE * max(0.0, 1 - progress) * self.rewords
            parent = self._leader(self.patience)
            one_pass = Tally(problem, [parent]).tokens(len(self.rows))
            usual = np.clip(
                _ROUND_SHARE * whole.tokens, _LEAST_PASSES * one_pass, _MOST_PASSES * one_pass
            )
            self.round_tokens = min(float(usual), left.tokens - one_pass)
            self.most_rivals = min(left.candidates, max(8, whole.candidates / 4))
            if self.round_tokens < 0:
                return
            yield from play(parent)

    def finalists(self) -> list[Prompt]:
        """The fittest few, and then each that is shorter than all fitter ones."""
        ranked = sorted(self.finished, key=lambda prompt: -self._value(prompt, 0.0))
        chosen = ranked[:_FINALISTS]
        for prompt in ranked[_FINALISTS:]:
            if self.problem.length(prompt) < min(map(self.problem.length, chosen)):
                chosen.append(prompt)
        if self.rewriter:
            self.notes[:] = [self.rewriter.summary()]
        return chosen

    def readout_finalists(self, winner: Prompt) -> list[Prompt]:
        """The winner with other endings, which cost little more than the winner alone."""
        if not self.rewords:
            return []
        units = cutting.words(winner)
        edits = wording.endings(self.problem, Anatomy.of(winner))[:_READOUT_RIVALS]
        prompts = [applied(units, [edit]) for edit in edits]
        return [p for p in prompts if self.problem.allows(p) and not self.problem.too_long(p)]

    def _rounds(self) -> chain[Callable[[Prompt], Steps[None]]]:
        rewriting = [self._rewrite] if self.rewriter else []
        if self.problem.readable:
            return chain(cycle([self._restructure, *rewriting]))
        if not self.rewords:
            return chain(cycle([self._restructure, *rewriting, self._polish]))
        later = [self._polish, self._end_anew, self._polish, self._restructure, *rewriting]
        return chain([self._reframe], rewriting, cycle(later))

    def _reframe(self, parent: Prompt) -> Steps[None]:
        """Every frame with every ending."""
        problem, units = self.problem, cutting.words(parent)
        edits = []
        for frame in [None, *wording.frames(problem, Anatomy.of(parent))]:
            framed = applied(units, [frame]) if frame else parent
            own = cutting.words(framed)
            children = [applied(own, [e]) for e in wording.endings(problem, Anatomy.of(framed))]
            joint = f"{frame.description}; " if frame else ""
            children = [framed, *(parent.derive(c.parts, joint + c.edit) for c in children)]
            edits.append([becoming(child) for child in children])
        self.round_tokens *= 2.5
        yield from self._race(units, _alternating(*edits[1:], edits[0]), _COARSE_ROWS)

    def _end_anew(self, parent: Prompt) -> Steps[None]:
        anatomy, vocabulary = Anatomy.of(parent), (yield from self._likely_words(parent))
        changes = wording.ending_changes(self.problem, anatomy, vocabulary, self.rng, 150)
        edits = _alternating(wording.endings(self.problem, anatomy), changes)
        yield from self._race(cutting.words(parent), edits, _COARSE_ROWS)

    def _restructure(self, parent: Prompt) -> Steps[None]:
        """Whole demonstrations and sentences."""
        problem = self.problem
        units = cutting.sentences(parent, problem.task.labels)
        groups = [(yield from self._drops(units)), pruning.returns(problem.start, parent)]
        if self.settings.demonstrations:
            groups.append(demonstration_edits(problem, parent, self.donors, self.rng, 12))
        yield from self._race(units, _alternating(*groups), 2 * self._first_rows, combine=True)

    def _polish(self, parent: Prompt) -> Steps[None]:
        """Single words."""
        problem, units = self.problem, self.problem.units(parent, "word")
        groups = [(yield from self._drops(units))]
        if self.rewords:
            vocabulary = yield from self._likely_words(parent)
            groups += [
                wording.mentions(problem, self._wanted_labels(parent), vocabulary, self.rng, 60),
                wording.ending_changes(problem, Anatomy.of(parent), vocabulary, self.rng, 40),
            ]
        yield from self._race(units, _alternating(*groups), self._first_rows, combine=True)

    def _rewrite(self, parent: Prompt) -> Steps[None]:
        assert self.rewriter
        outcomes = self.finished[parent]
        order = self.rng.sample(range(len(self.rows)), len(self.rows))
        worst = sorted(order, key=lambda place: outcomes.values[place])[
            : 3 * self.settings.rewrites
        ]
        top = max(1.0, outcomes.values.max())
        mistakes = [(self.rows[i], outcomes.outputs[i]) for i in worst if outcomes.values[i] < top]
        children = yield from self.rewriter.improve(parent, mistakes, self.settings.rewrites)
        edits = [becoming(child) for child in children]
        yield from self._race(cutting.words(parent), edits, _COARSE_ROWS)

    def _drops(self, units: Units) -> Steps[list[Edit]]:
        problem, parent = self.problem, units.prompt
        edits = pruning.random_drops(units, self.rng, 60)
        order = self.rng.sample(range(len(units)), len(units))
        fitness = self._fitness(self.patience)
        ranks = self.settings.gradients and problem.has_gradients and len(units) > 12
        cost = 3 * Tally(problem, [parent]).tokens(_GRADIENT_ROWS)
        if ranks and isinstance(fitness, SmoothFitness) and cost < self.round_tokens / 2:
            places = self.rng.sample(range(len(self.rows)), min(_GRADIENT_ROWS, len(self.rows)))
            slopes = fitness.slopes(self.finished[parent], places)
            worths = units.totals((yield RankEdits(parent, [self.rows[p] for p in places], slopes)))
            edits = _alternating(pruning.ranked_drops(worths), edits)
            order.sort(key=lambda unit: abs(worths[unit]))
        if problem.max_length is not None and problem.too_long(parent) and order:
            excess = 1 - problem.max_length / problem.length(parent)
            edits[:0] = [pruning.drops_to_fit(units, order, excess * more) for more in (1.15, 1.5)]
        return edits

    def _race(
        self, units: Units, edits: Sequence[Edit], first_rows: int, combine: bool = False
    ) -> Steps[None]:
        fitness = self._fitness(self.patience)
        race = Race(self.problem, fitness, self._penalty, self.rows, self.finished, units, self.rng)
        yield from race.run(edits, first_rows, self.round_tokens, self.most_rivals, combine)

    def _likely_words(self, parent: Prompt) -> Steps[Sequence[str]]:
        if not self.problem.has_vocabulary:
            return ()
        found: Sequence[str] = yield FindWords([parent], self.rng.sample(self.rows, 1), 40)
        return found

    def _wanted_labels(self, parent: Prompt) -> list[str]:
        """Each label, once for every row that it should have been given on."""
        outcomes, labels = self.finished[parent], self.problem.task.labels
        assert outcomes.truth is not None
        return [*labels, *(labels[truth] for truth in outcomes.truth[outcomes.values == 0])]

    @property
    def _first_rows(self) -> int:
        smooth = isinstance(self._fitness(0), SmoothFitness) and self.settings.shifts
        return _SHIFT_ROWS if smooth else 2 * _SHIFT_ROWS

    def _fitness(self, patience: float) -> MetricFitness:
        if self.finished[self.problem.start].logprobs is None:
            return MetricFitness(self.problem.task)
        return SmoothFitness(self.problem.task, patience, self.settings.shifts)

    def _leader(self, patience: float) -> Prompt:
        return max(self.finished, key=lambda prompt: self._value(prompt, patience))

    def _value(self, prompt: Prompt, patience: float) -> float:
        """Selection refuses what scores below the start, so falling short of it counts double."""
        task, outcomes = self.problem.task, self.finished[prompt]
        shortfall = max(0.0, task.score(self.finished[self.problem.start]) - task.score(outcomes))
        value = self._fitness(patience).exact(outcomes) - self._penalty(prompt)
        return (
            value
            if patience or not shortfall
            else value - shortfall - self.settings.length_cost / 100
        )

    def _penalty(self, prompt: Prompt) -> float:
        problem = self.problem
        length, unit = problem.length(prompt), max(problem.length(problem.start), 40)
        excess = max(0, length - problem.max_length) if problem.max_length is not None else 0
        return self.settings.length_cost / 100 * length / unit + bool(excess) + excess / unit


def _alternating(*groups: Sequence[Edit]) -> list[Edit]:
    """So that a race which cannot afford them all still tries some of each kind."""
    return [edit for edits in zip_longest(*groups) for edit in edits if edit]
