"""Keep a user's sentence unless it is a repeat, or the rows score clearly better without it."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.special import bdtr

from promptshear.prompts.rules import Sentence, lost, rules
from promptshear.prompts.template import Prompt
from promptshear.search.problem import Problem
from promptshear.tasks.base import Outcomes

# A search tests many sentences many times, so the usual 5% would lose some by chance.
_CHANCE = 0.001
_LEAST_UNOPPOSED_GAINS = 6


class RuleGuard:
    def __init__(self, problem: Problem, start: Prompt, is_active: bool) -> None:
        self._groups = np.asarray(problem.groups or range(len(problem.table)))
        self._rules = cache(lambda prompt: rules(prompt, problem.task.labels))
        self._written = {rule.text for rule in self._rules(start)} if is_active else set()

    def lost(self, parent: Prompt, child: Prompt) -> list[Sentence]:
        if not self._written:
            return []
        gone = lost(self._rules(parent), self._rules(child))
        return [rule for rule in gone if rule.text in self._written]

    def may_race(self, parent: Prompt, child: Prompt) -> bool:
        return not any(rule.is_vital for rule in self.lost(parent, child))

    def is_clearly_better(self, before: Outcomes, after: Outcomes, rows: Sequence[int]) -> bool:
        """A sign test, in which copies of a row count once."""
        changes = np.bincount(self._groups[list(rows)], after.values - before.values)
        gains, losses = int(np.sum(changes > 1e-9)), int(np.sum(changes < -1e-9))
        if not losses:
            return gains >= _LEAST_UNOPPOSED_GAINS
        return bool(changes.sum() > 0 and bdtr(losses, gains + losses, 0.5) <= _CHANCE)
