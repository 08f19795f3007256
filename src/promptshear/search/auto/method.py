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
from promptshear.search.auto import pruning
from promptshear.search.auto import templates as wording
from promptshear.search.auto.demonstrations import demonstration_edits, donors
from promptshear.search.auto.edits import Anatomy, Edit, applied, becoming
from promptshear.search.auto.fitness import SmoothFitness
from promptshear.search.auto.leaderboard import Leaderboard
from promptshear.search.auto.race import Race
from promptshear.search.costs import Tally
from promptshear.search.method import Method, MethodSettings
from promptshear.search.problem import Problem
from promptshear.search.requests import (
    Announce,
    CheckBudget,
    FindWords,
    RankEdits,
    Steps,
)
from promptshear.search.rewriting.rewriter import Rewriter

_ROUND_SHARE = 0.07  # Of the budget, for one race, within the next two bounds.
_LEAST_PASSES, _MOST_PASSES = 0.7, 3.0
_MOST_PASSES_OF_REPLIES = 7.0  # Decoding is faster in large batches.
_LEAST_PASS_ROWS = 140  # With fewer rows, there are still as many edits to try.
_PASS_SHARE = 1 / 8  # Of the budget, for the leader on all the rows.
_FIRST_PATIENCE = 0.85
_PATIENT_SHARE = 0.6  # Of the search. By then only the prompt as it stands counts.
_PATIENT_ROUNDS = 8
_LEAST_GAIN = 0.002
_SHIFT_ROWS = 3  # Enough to measure how an edit shifts the labels' scores.
_COARSE_ROWS = 14
_GRADIENT_ROWS = 6
_REPLY_ROWS = 16
_LONG, _COARSE_ROUNDS = 300, 4  # A prompt this long first gets that many rounds of large cuts.
_STALE_ROUNDS, _STALE_ROUNDS_OF_REPLIES = 5, 40
_FINALISTS = 3
_READOUT_RIVALS = 9


class AutoSettings(MethodSettings):
    length_cost: float = Field(
        2.0, ge=0, description="Points of fitness that the starting prompt's length is worth."
    )
    stale_rounds: int | None = Field(
        None, ge=1, description="Stop after this many rounds without a gain: 5, in generation 40."
    )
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
        pool = [row for row in problem.rows if row not in self.donors]
        self.leaderboard = Leaderboard(problem, pool, settings.length_cost, settings.shifts)
        self.rewriter = Rewriter(problem, rng) if problem.has_rewriter else None
        self.rewords = settings.wording and bool(problem.task.labels) and not problem.readable
        self.has_gradients = settings.gradients and problem.has_gradients
        self.favours_words = not problem.task.labels and problem.length(problem.start) < _LONG
        self.patience = 0.0
        self.round_tokens = 0.0
        self.most_rivals = math.inf

    def search(self) -> Steps[None]:
        problem, leaderboard = self.problem, self.leaderboard
        whole = yield CheckBudget()
        yield from leaderboard.begin()
        best, stale = -math.inf, 0
        usual_limit = _STALE_ROUNDS if problem.task.labels else _STALE_ROUNDS_OF_REPLIES
        for number, play in zip(count(), self._rounds(), strict=False):
            leader = leaderboard.leader(0.0)
            if (value := leaderboard.value(leader, 0.0)) > best:
                yield Announce(leader, problem.task.score(leaderboard.outcomes[leader]))
            stale = 0 if value > best + _LEAST_GAIN or self.patience else stale + 1
            best = max(best, value)
            left = yield CheckBudget()
            if stale >= (self.settings.stale_rounds or usual_limit) or left.candidates < 1:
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
            affordable = min(_PASS_SHARE * whole.tokens, left.tokens / 4)
            if (yield from leaderboard.widen(self.patience, affordable)):
                best, left = -math.inf, (yield CheckBudget())
            parent = self._parent(number)
            tally = Tally(problem, [parent])
            one_pass = tally.tokens(len(leaderboard.rows))
            passes = _MOST_PASSES if problem.task.labels else _MOST_PASSES_OF_REPLIES
            most = passes * tally.tokens(max(len(leaderboard.rows), _LEAST_PASS_ROWS))
            usual = np.clip(_ROUND_SHARE * whole.tokens, _LEAST_PASSES * one_pass, most)
            self.round_tokens = min(float(usual), left.tokens - one_pass)
            self.most_rivals = min(left.candidates, max(8, whole.candidates / 4))
            if self.round_tokens < 0:
                return
            yield from play(parent)

    def finalists(self) -> list[Prompt]:
        """The fittest few, and then each that is shorter than all fitter ones."""
        ranked = self.leaderboard.ranked(0.0)
        chosen = ranked[:_FINALISTS]
        for prompt in ranked[_FINALISTS:]:
            if self.problem.length(prompt) < min(map(self.problem.length, chosen)):
                chosen.append(prompt)
        if self.rewriter:
            self.notes[:] = [self.rewriter.summary()]
        return chosen

    def wider_scores(self) -> dict[Prompt, float]:
        return self.leaderboard.wider_scores()

    def readout_finalists(self, winner: Prompt) -> list[Prompt]:
        """The winner with other endings, which cost little more than the winner alone."""
        if not self.rewords:
            return []
        units = cutting.words(winner)
        edits = wording.endings(self.problem, Anatomy.of(winner))[:_READOUT_RIVALS]
        prompts = [applied(units, [edit]) for edit in edits]
        return [p for p in prompts if self.problem.allows(p) and not self.problem.too_long(p)]

    def _parent(self, number: int) -> Prompt:
        """In generation a coarse cut can lead early and yet be a dead end, so it gets half."""
        if self.favours_words and number % 2 and self.problem.max_length is None:
            return self.leaderboard.intact_leader()
        return self.leaderboard.leader(self.patience)

    def _rounds(self) -> chain[Callable[[Prompt], Steps[None]]]:
        rewriting = [self._rewrite] if self.rewriter else []
        if self.problem.readable:
            return chain(cycle([self._restructure, *rewriting]))
        if not self.rewords:
            first = 1 if self.problem.task.labels or self.favours_words else _COARSE_ROUNDS
            later = [*rewriting, *[self._polish] * (3 if self.favours_words else 1)]
            return chain([self._restructure] * first, cycle([*later, self._restructure]))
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
        if not problem.task.labels:
            groups.insert(0, pruning.paragraph_drops(parent, self.rng, 20))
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
        if not problem.task.labels:
            groups += [pruning.scattered_drops(units, self.rng, 60) for _ in range(4)]
        experience = self.leaderboard.experience if self.settings.wording else None
        if experience and (words := experience.telling_words()):
            groups += [
                wording.mentions(problem, words, (), self.rng, 60),
                wording.ending_changes(problem, Anatomy.of(parent), words, self.rng, 60),
            ]
        yield from self._race(units, _alternating(*groups), self._first_rows, combine=True)

    def _rewrite(self, parent: Prompt) -> Steps[None]:
        assert self.rewriter
        rows, outcomes = self.leaderboard.rows, self.leaderboard.outcomes[parent]
        order = self.rng.sample(range(len(rows)), len(rows))
        worst = sorted(order, key=outcomes.values.item)[: 3 * self.settings.rewrites]
        top = max(1.0, outcomes.values.max())
        mistakes = [(rows[i], outcomes.outputs[i]) for i in worst if outcomes.values[i] < top]
        children = yield from self.rewriter.improve(parent, mistakes, self.settings.rewrites)
        edits = [becoming(child) for child in children]
        yield from self._race(cutting.words(parent), edits, _COARSE_ROWS)

    def _drops(self, units: Units) -> Steps[list[Edit]]:
        problem, parent, rows = self.problem, units.prompt, self.leaderboard.rows
        edits = pruning.random_drops(units, self.rng, 60)
        order = self.rng.sample(range(len(units)), len(units))
        fitness = self.leaderboard.fitness(self.patience)
        ranks = self.has_gradients and len(units) > 12
        cost = 3 * Tally(problem, [parent]).tokens(_GRADIENT_ROWS)
        if ranks and isinstance(fitness, SmoothFitness) and cost < self.round_tokens / 2:
            places = self.rng.sample(range(len(rows)), min(_GRADIENT_ROWS, len(rows)))
            slopes = fitness.slopes(self.leaderboard.outcomes[parent], places)
            by_character = yield RankEdits(parent, [rows[p] for p in places], slopes)
            self.has_gradients = bool(by_character)
            if by_character:
                worths = units.totals(by_character)
                edits = _alternating(pruning.ranked_drops(worths), edits)
                order.sort(key=lambda unit: abs(worths[unit]))
        if problem.max_length is not None and problem.too_long(parent) and order:
            excess = 1 - problem.max_length / problem.length(parent)
            edits[:0] = [pruning.drops_to_fit(units, order, excess * more) for more in (1.15, 1.5)]
        return edits

    def _race(
        self, units: Units, edits: Sequence[Edit], first_rows: int, combine: bool = False
    ) -> Steps[None]:
        race = Race(
            self.problem, self.leaderboard, self.leaderboard.fitness(self.patience), units, self.rng
        )
        yield from race.run(edits, first_rows, self.round_tokens, self.most_rivals, combine)

    def _likely_words(self, parent: Prompt) -> Steps[Sequence[str]]:
        if not self.problem.has_vocabulary:
            return ()
        found: Sequence[str] = yield FindWords(
            [parent], self.rng.sample(self.leaderboard.rows, 1), 40
        )
        return found

    def _wanted_labels(self, parent: Prompt) -> list[str]:
        """Each label, once for every row that it should have been given on."""
        outcomes, labels = self.leaderboard.outcomes[parent], self.problem.task.labels
        assert outcomes.truth is not None
        return [*labels, *(labels[truth] for truth in outcomes.truth[outcomes.values == 0])]

    @property
    def _first_rows(self) -> int:
        if not self.problem.task.labels:
            return _REPLY_ROWS
        smooth = isinstance(self.leaderboard.fitness(0), SmoothFitness) and self.settings.shifts
        return _SHIFT_ROWS if smooth else 2 * _SHIFT_ROWS


def _alternating(*groups: Sequence[Edit]) -> list[Edit]:
    """So that a race which cannot afford them all still tries some of each kind."""
    return [edit for edits in zip_longest(*groups) for edit in edits if edit]
