"""Keep a user's sentence unless it is a repeat, is clearly harmful, or is proven needless."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property

import numpy as np
from scipy.special import bdtr

from promptshear.models.base import Complete
from promptshear.prompts.rules import Sentence, lost, rules
from promptshear.prompts.template import Prompt
from promptshear.search.problem import Problem
from promptshear.search.requests import BudgetSpent, Steps
from promptshear.search.shrink.proof import Proof
from promptshear.tasks.base import Outcomes

# A search tests many sentences many times, so the usual 5% would lose some by chance.
_CHANCE = 0.001
_LEAST_UNOPPOSED_GAINS = 6
_BULLET = re.compile(r"^(?:[-*+•]|\d+[.)]) ")


class RuleGuard:
    def __init__(self, problem: Problem, start: Prompt, is_active: bool) -> None:
        self._problem = replace(problem, start=start)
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

    def prove_needless(self, parent: Prompt, child: Prompt) -> Steps[bool]:
        """Whether behaviour holds without the lost sentences, on inputs that exercise them.

        They are tested together with all that were proven before, so of two sentences that cover
        for each other, one stays.
        """
        if not self._problem.can_ask(Complete):
            return False
        proof, texts = (
            self._proof,
            {_BULLET.sub("", rule.text) for rule in self.lost(parent, child)},
        )
        found = {n: " ".join(own.text.split()) for n, own in enumerate(proof.outline.passages)}
        numbers = {number for number, text in found.items() if text in texts}
        if {found[number] for number in numbers} != texts:
            return False
        with suppress(BudgetSpent):  # The race's other results still stand.
            yield from proof.attempt(numbers)
        return numbers <= proof.edits.keys()

    @cached_property
    def _proof(self) -> Proof:
        return Proof(self._problem, seed=0, rewords=False)

    def is_clearly_better(self, before: Outcomes, after: Outcomes, rows: Sequence[int]) -> bool:
        """A sign test, in which copies of a row count once."""
        changes = np.bincount(self._groups[list(rows)], after.values - before.values)
        gains, losses = int(np.sum(changes > 1e-9)), int(np.sum(changes < -1e-9))
        if not losses:
            return gains >= _LEAST_UNOPPOSED_GAINS
        return bool(changes.sum() > 0 and bdtr(losses, gains + losses, 0.5) <= _CHANCE)
