"""The default search: the task's plan names each round's operators, and a race settles it."""

import math
import random
from collections.abc import Generator, Sequence
from itertools import chain, cycle

import numpy as np
from pydantic import Field

from promptshear.messages import quoted
from promptshear.prompts import examples
from promptshear.prompts.template import Prompt
from promptshear.prompts.units import sentences, words
from promptshear.search.auto.donors import donors
from promptshear.search.auto.edits import Anatomy, alternating, applied
from promptshear.search.auto.leaderboard import Leaderboard
from promptshear.search.auto.learning import Learner
from promptshear.search.auto.operators import OPERATORS, templates
from promptshear.search.auto.operators.base import Context
from promptshear.search.auto.race import Race
from promptshear.search.auto.rule_guard import RuleGuard
from promptshear.search.costs import Tally
from promptshear.search.method import Method, MethodSettings
from promptshear.search.problem import Problem
from promptshear.search.requests import Allowance, Announce, CheckBudget, Steps
from promptshear.tasks.base import Outcomes
from promptshear.tasks.search_plan import LEARN, Round

_LEAST_PASSES = 0.7  # A round may cost at least this many passes over the rows.
_LEAST_PASS_ROWS = 140  # With fewer rows, there are still as many edits to try.
_PASS_SHARE = 1 / 8  # Of the budget, for the leader on all the rows.
_PATIENT_SHARE = 0.6  # Of the search. After it, a prompt's label bias counts in full.
_PATIENT_ROUNDS = 8
_LEAST_GAIN = 0.002
_FINALISTS = 3
_READOUT_RIVALS = 5


class AutoSettings(MethodSettings):
    length_cost: float = Field(
        2.0, ge=0, description="Points of fitness that the starting prompt's length is worth."
    )
    stale_rounds: int | None = Field(
        None, ge=1, description="Stop after this many rounds without a gain."
    )
    rewrites: int = Field(6, ge=0, description="Rules asked for at once. With 0, none are.")
    shifts: bool = Field(True, description="Forecast an edit from how it shifts label scores.")
    combinations: bool = Field(True, description="Race sets of edits whose shifts add up well.")
    likelihood: bool = Field(True, description="Rank small edits before decoding any.")
    wording: bool = Field(True, description="Try other layouts, and add text.")
    demonstrations: bool = Field(True, description="Add and reorder demonstrations.")


class Auto(Method):
    Settings = AutoSettings
    settings: AutoSettings
    selection_share = 0.02
    default_tolerance = 1.0

    def __init__(self, problem: Problem, settings: AutoSettings, rng: random.Random) -> None:
        super().__init__(problem, settings, rng)
        info, limits, task = problem.model.info, problem.limits, problem.task
        follows_rules = limits.unit is None and (info.chat or info.billed)
        self.readable = follows_rules or (limits.readable and limits.unit is None)
        self.plan = task.search_plan(self.readable, problem.length(problem.start))
        self.openers = [
            examples.marked(prompt, task.labels) if self.readable else prompt
            for prompt in (problem.start, *problem.earlier[:1])
        ]
        self.donors = donors(problem, self.plan) if settings.demonstrations else []
        self.leaderboard = Leaderboard(
            problem,
            [
                row
                for row in problem.rows
                if row not in self.donors and row not in self.openers[-1].demonstrations
            ],
            RuleGuard(problem, self.openers[0], follows_rules and limits.written_by_user),
            settings.length_cost / 100 / max(problem.length(problem.start), self.plan.length_unit),
        )
        self.learner = None
        if limits.has_rewriter and settings.rewrites:
            self.learner = Learner(problem, self.leaderboard, self.rules, settings.rewrites, rng)
            self.plan = self.plan._replace(opening=(LEARN, *self.plan.opening))

    def search(self) -> Steps[None]:
        problem, board, plan = self.problem, self.leaderboard, self.plan
        whole = yield CheckBudget()
        yield from board.begin(self.openers)
        best, stale, played, idle = -math.inf, 0, 0, 0
        for number, round_ in enumerate(chain(plan.opening, cycle(plan.cycle))):
            leader = board.leader(0.0)
            if (value := board.value(leader, 0.0)) > best:
                yield Announce(leader, problem.task.score(board.outcomes[leader]))
            left = yield CheckBudget()
            patience = self._patience(played, left, whole)
            stale = 0 if value > best + _LEAST_GAIN or patience else stale + (not idle)
            best = max(best, value)
            if number >= len(plan.opening) + len(plan.cycle) and not board.has_scored:
                self.notes.append(self._hopeless())
                return
            if stale >= (self.settings.stale_rounds or plan.stale_rounds) or left.candidates < 1:
                return
            if (yield from board.widen(patience, min(_PASS_SHARE * whole.tokens, left.tokens / 4))):
                best, left = -math.inf, (yield CheckBudget())
            keeps_intact = (
                plan.keeps_intact_parent and played % 2 and problem.limits.max_length is None
            )
            parent = board.intact_leader() if keeps_intact else board.leader(patience)
            if (tokens := self._round_tokens(round_, parent, left, whole)) < 0:
                return
            most = min(left.candidates, max(8, whole.candidates / 4))
            idle = (
                0 if (yield from self._play(round_, parent, patience, tokens, most)) else idle + 1
            )
            played += not idle
            if idle > len(plan.opening) + len(plan.cycle):
                return

    def finalists(self) -> list[Prompt]:
        """The fittest few, and then each that is shorter than all fitter ones."""
        ranked = self.leaderboard.ranked(0.0)
        chosen = ranked[:_FINALISTS]
        for prompt in ranked[_FINALISTS:]:
            if self.problem.length(prompt) < min(map(self.problem.length, chosen)):
                chosen.append(prompt)
        if self.learner:
            self.notes += [note for note in self.learner.notes() if note not in self.notes]
        return chosen

    def scored_rows(self) -> Sequence[int]:
        return self.leaderboard.rows

    def search_outcomes(self, prompt: Prompt) -> Outcomes | None:
        board = self.leaderboard
        is_start = prompt == self.problem.start and bool(board.outcomes)
        return board.outcomes.get(prompt, board.start if is_start else None)

    def wider_scores(self) -> dict[Prompt, float]:
        return self.leaderboard.wider_scores()

    def readout_finalists(self, winner: Prompt) -> list[Prompt]:
        """The winner with other endings, which cost little more than the winner alone."""
        if self.readable or not self.settings.wording:
            return []
        units = words(winner)
        edits = templates.endings(self.problem, Anatomy.of(winner))[:_READOUT_RIVALS]
        prompts = [applied(units, [edit]) for edit in edits]
        return [p for p in prompts if self.problem.allows(p) and not self.problem.too_long(p)]

    def _play(
        self, round_: Round, parent: Prompt, patience: float, tokens: float, most: float
    ) -> Steps[bool]:
        """Whether there was anything to race."""
        problem, settings = self.problem, self.settings
        if round_ is LEARN and self.learner:
            return (yield from self.learner.learn())
        units = problem.units(parent, "word")
        if round_.unit == "sentence":
            units = sentences(parent, problem.task.labels)
        fitness = self.leaderboard.fitness(patience, settings.shifts and round_.shifts)
        context = Context(
            problem,
            units,
            self.leaderboard,
            fitness,
            self.donors,
            tokens,
            self.rng,
        )
        groups = []
        for operator in map(OPERATORS.__getitem__, round_.operators):
            if operator.switch is None or getattr(settings, operator.switch):
                edits = operator.propose(context)
                groups.append((yield from edits) if isinstance(edits, Generator) else edits)
        # Only the learner cuts a rule that it added, and then whole.
        if rules := [text for text in self.rules if text in parent.text]:
            groups = [[e for e in own if _holds(applied(units, [e]), rules)] for own in groups]
        round_ = round_._replace(
            # Without a shift to measure, a few rows say too little.
            first_rows=round_.first_rows if fitness.uses_shifts else max(round_.first_rows, 6),
            combine=round_.combine and settings.combinations,
            screen=round_.screen and settings.likelihood,
        )
        race = Race(problem, self.leaderboard, fitness, units, self.rng)
        yield from race.run(alternating(*groups), round_, tokens, most)
        return any(groups)

    def _patience(self, played: int, left: Allowance, whole: Allowance) -> float:
        """The share of label bias to forgive, which falls to nothing as the search goes on."""
        spent = [
            1 - now / first for now, first in zip(left, whole, strict=True) if 0 < first < math.inf
        ]
        progress = max([played / _PATIENT_ROUNDS, *(share / _PATIENT_SHARE for share in spent)])
        return self.plan.patience * max(0.0, 1 - progress) * self.settings.wording

    def _round_tokens(
        self, round_: Round, parent: Prompt, left: Allowance, whole: Allowance
    ) -> float:
        """What is left after one pass, which the round's winner needs, caps it."""
        tally, rows = Tally(self.problem, [parent]), len(self.leaderboard.rows)
        most = self.plan.most_passes * tally.tokens(max(rows, _LEAST_PASS_ROWS))
        usual = np.clip(
            self.plan.round_share * whole.tokens, _LEAST_PASSES * tally.tokens(rows), most
        )
        return min(round_.size * float(usual), left.tokens - tally.tokens(rows))

    def _hopeless(self) -> str:
        start = self.leaderboard.start
        reply = (start.outputs if start.replies is None else start.replies)[0] or ""
        return (
            "The search stopped early, because every reply to every prompt was unreadable or "
            f"scored 0. One was {quoted(reply)}. Check the prompt, the labels and the metric, or "
            "choose a larger model."
        )


def _holds(prompt: Prompt, rules: Sequence[str]) -> bool:
    return all(text in prompt.text for text in rules)
