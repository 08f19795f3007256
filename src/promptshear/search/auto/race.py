"""Successive halving: score children on ever more rows, and drop those that fall behind."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass

from promptshear.prompts.template import Prompt
from promptshear.prompts.units import Units
from promptshear.search.auto.edits import Edit, applied, compatible
from promptshear.search.auto.fitness import Forecast, MetricFitness
from promptshear.search.auto.leaderboard import Leaderboard
from promptshear.search.auto.screening import screened
from promptshear.search.costs import Tally
from promptshear.search.problem import Problem
from promptshear.search.requests import Score, Steps
from promptshear.tasks.base import Outcomes
from promptshear.tasks.search_plan import Round

_GROWTH = 4  # Each leg has this many times the rows of the last.
_SURVIVING_SHARE = 0.4
_COMBINATIONS = 6
_MOST_COMBINED = 12
_MOST_TRIED = 40  # Edits that are considered for a combination.


@dataclass
class Race:
    problem: Problem
    leaderboard: Leaderboard  # Those that finish are added.
    fitness: MetricFitness
    units: Units  # The parent's.
    rng: random.Random

    def run(self, edits: Sequence[Edit], round_: Round, tokens: float, most: float) -> Steps[None]:
        """Spend about `tokens` on at most `most` rivals, and a little more to finish the leader."""
        parent = self.units.prompt
        rows, finished = self.leaderboard.rows, self.leaderboard.outcomes
        made = {applied(self.units, [edit]): edit for edit in edits}
        rivals = [prompt for prompt in made if self._may_race(prompt)]
        rivals = rivals[: int(min(most, len(rivals)))]
        to_beat = self.fitness.exact(finished[parent]) - self.leaderboard.penalty(
            parent, finished[parent]
        )
        order = self.leaderboard.order(self.rng)
        legs = _legs(round_.first_rows, len(rows))
        if round_.screen and self._affordable(rivals, legs[0], tokens / len(legs))[0] != rivals:
            share = tokens / (len(legs) + 1)
            rivals, cost = yield from screened(
                self.problem, self.leaderboard, parent, rivals, share, self.rng
            )
            tokens -= cost
        for leg, (done, count) in enumerate(zip([0, *legs], legs, strict=False)):
            rivals, cost = self._affordable(rivals, count - done, tokens / (len(legs) - leg))
            if not rivals:
                return
            tokens -= cost
            places = order[:count] if count < len(order) else list(range(count))
            asked = [rows[place] for place in places]
            answers = yield Score(rivals, asked, partial=True)
            self.leaderboard.note(asked, answers)
            outcomes = dict(zip(rivals, answers, strict=False))
            if count == len(order):
                for child, own in outcomes.items():
                    if (yield from self._is_proven(child, own, to_beat)):
                        finished[child] = own
                return
            forecasts = {p: self._forecast(p, own, places) for p, own in outcomes.items()}
            if round_.combine and leg == 0:
                ranked = sorted(forecasts, key=lambda p: -forecasts[p].value)[:_MOST_TRIED]
                forecasts |= self._combined({made[p]: (p, outcomes[p]) for p in ranked}, places)
            hopeful = [p for p, f in forecasts.items() if f.value + f.doubt / 2 > to_beat]
            hopeful.sort(key=lambda p: -forecasts[p].value)
            rivals = hopeful[: math.ceil(_SURVIVING_SHARE * len(forecasts))]

    def _may_race(self, child: Prompt) -> bool:
        board = self.leaderboard
        return (
            child not in board.outcomes
            and self.problem.allows(child)
            and board.guard.may_race(self.units.prompt, child)
        )

    def _is_proven(self, child: Prompt, outcomes: Outcomes, to_beat: float) -> Steps[bool]:
        board, parent = self.leaderboard, self.units.prompt
        if not board.guard.lost(parent, child) or board.guard.is_clearly_better(
            board.outcomes[parent], outcomes, board.rows
        ):
            return True
        # Only a child that could lead is worth the cost of a proof.
        wins = self.fitness.exact(outcomes) - board.penalty(child, outcomes) > to_beat
        return wins and (yield from board.guard.prove_needless(parent, child))

    def _forecast(self, prompt: Prompt, outcomes: Outcomes, places: Sequence[int]) -> Forecast:
        value, doubt = self.fitness.forecast(
            self.leaderboard.outcomes[self.units.prompt], outcomes, places
        )
        return Forecast(value - self.leaderboard.penalty(prompt, outcomes), doubt)

    def _affordable(
        self, rivals: Sequence[Prompt], rows: int, tokens: float
    ) -> tuple[list[Prompt], float]:
        """The top child always runs, even over the budget. Others run if they fit in `tokens`."""
        tally = Tally(self.problem, rivals[:1])
        free = tally.tokens(rows)
        others = [prompt for prompt in rivals[1:] if tally.add(prompt, rows, free + tokens)]
        return [*rivals[:1], *others], tally.tokens(rows) - free

    def _combined(
        self, singles: dict[Edit, tuple[Prompt, Outcomes]], places: Sequence[int]
    ) -> dict[Prompt, Forecast]:
        """Sets of edits that should do well together, taking their effects to add up."""
        parent = self.units.prompt
        known = self.leaderboard.outcomes[parent]
        base = self.leaderboard.penalty(parent, known)
        extra = {edit: self.leaderboard.penalty(*single) - base for edit, single in singles.items()}

        def worth(edits: list[Edit]) -> float:
            together = self.fitness.together(known, [singles[edit][1] for edit in edits], places)
            return together - base - sum(extra[edit] for edit in edits)

        found = {}
        for first in list(singles)[:_COMBINATIONS]:
            chosen, value = [first], worth([first])
            while len(chosen) < _MOST_COMBINED:
                dropped = frozenset().union(*(edit.drops for edit in chosen))
                options = {
                    edit: worth([*chosen, edit])
                    for edit in singles
                    if edit not in chosen
                    and not edit.drops & dropped
                    and compatible([*chosen, edit])
                }
                if not options or max(options.values()) <= value:
                    break
                chosen.append(max(options, key=options.__getitem__))
                value = options[chosen[-1]]
                # Effects add up less and less well, so the smaller sets race too.
                if len(chosen) in (2, 4):
                    found[applied(self.units, chosen)] = Forecast(value, 0.0)
            found[applied(self.units, chosen)] = Forecast(value, 0.0)
        alone = {prompt for prompt, _ in singles.values()}
        return {
            prompt: forecast
            for prompt, forecast in found.items()
            if prompt not in alone and self._may_race(prompt)
        }


def _legs(first: int, total: int) -> list[int]:
    """How many rows have been scored by the end of each leg."""
    count = max(0, round(math.log(total / first, _GROWTH))) if first < total else 0
    return sorted(
        {round(first * (total / first) ** (leg / count)) for leg in range(count)} | {total}
    )
