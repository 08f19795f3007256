"""The search behind `promptshear shrink`, and its check on held-out inputs."""

import random
from collections.abc import Sequence
from contextlib import suppress
from itertools import compress
from typing import NamedTuple

from scipy.special import bdtr

from promptshear.data.table import Row
from promptshear.errors import UsageError
from promptshear.prompts.template import Prompt
from promptshear.search.method import Method, MethodSettings
from promptshear.search.problem import Problem
from promptshear.search.requests import BudgetSpent, CheckBudget, Steps
from promptshear.search.shrink.adherence import Adherence
from promptshear.search.shrink.behaviour import HELD_OUT, trial_of
from promptshear.search.shrink.findings import Trial
from promptshear.search.shrink.inputs import Input
from promptshear.search.shrink.proof import Proof
from promptshear.search.shrink.triage import OUT_OF_BUDGET

_FRESH_DRAW = 100
_MOST_REPAIRS = 2
_CHECK_ROOM = 3  # Counts of the rules: the first, and more for cuts that go back.
_CHANCE = 0.05


class HeldOut(NamedTuple):
    """Every list has one entry for each input that the original replied to."""

    inputs: list[Input]
    trials: list[Trial]  # Of the shorter prompt.
    replies: dict[str, list[str]]  # Under `start` and `best`.
    agreed: dict[str, list[bool]]  # With the original's first reply: its own second, and best's.

    @property
    def changed(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.outcome == "changed"]

    @property
    def holds(self) -> bool:
        """No input changed for good, and a sign test finds no more differences than the start's."""
        pairs = list(zip(self.agreed["start"], self.agreed["best"], strict=True))
        worse, better = pairs.count((True, False)), pairs.count((False, True))
        is_seen = any(trial.outcome == "same" for trial in self.trials)
        return is_seen and not self.changed and bdtr(better, worse + better, 0.5) > _CHANCE


class Shrink(Method):
    def __init__(self, problem: Problem, settings: MethodSettings, rng: random.Random) -> None:
        super().__init__(problem, settings, rng)
        self.proof = Proof(problem, rng.getrandbits(32), rewords=True)
        self.adherence = Adherence(self.proof)

    def check(self) -> None:
        if self.problem.task.metric != "same":
            raise UsageError("Shrinking is a command of its own. Run `promptshear shrink LOG`.")

    def search(self) -> Steps[None]:
        yield from self.proof.attempt(range(len(self.proof.findings)))
        yield from self.proof.show_replies()

    def finalists(self) -> list[Prompt]:
        return [self.proof.prompt]

    def usual_tokens(self) -> float:
        """Enough to test every passage, and to check the result in full."""
        proof = self.proof
        search = (len(proof.findings) - len(proof.triage.protected)) * proof.passage_tokens
        return search + _CHECK_ROOM * self.adherence_tokens

    @property
    def adherence_tokens(self) -> float:
        """What it costs to guard the rules that stay, before the held-out check."""
        return self.adherence.tokens if self.proof.behaviour.is_local else 0

    def hold_out(self, rows: Sequence[Row], written: int, tokens: float = 0) -> Steps[HeldOut]:
        """Compare the prompts on unseen rows, and on up to `written` new inputs for the edits.

        That costs at most `tokens`, after `adherence_tokens`. The prompt may gain text back
        before it meets the rows.
        """
        proof, behaviour = self.proof, self.proof.behaviour
        if behaviour.is_local:
            yield from self._guard_rules(tokens)
        fresh = yield from self._fresh_inputs(written, _FRESH_DRAW)
        # A written input that shows a change mends the prompt, and is then evidence no more.
        for draw in range(1, _MOST_REPAIRS + 1) if behaviour.is_local else ():
            trials = yield from behaviour.trials([(proof.prompt, own) for own in fresh], HELD_OUT)
            changed = [*compress(fresh, (trial.outcome == "changed" for trial in trials))]
            cost = 2 * tokens * len(changed) + self.adherence.recount_tokens
            if not changed or (yield CheckBudget()).tokens < cost:
                break
            yield from proof.repair(changed)
            yield from self._guard_rules(tokens)
            fresh = yield from self._fresh_inputs(written, _FRESH_DRAW + draw)
        best, inputs = proof.prompt, [*map(proof.inputs.of_row, rows), *fresh]
        olds = yield from behaviour.originals(inputs)
        inputs = [own for own, old in zip(inputs, olds, strict=True) if old.text] or inputs
        olds = yield from behaviour.originals(inputs)
        cases = [(best, own) for own in inputs]
        news = yield from behaviour.replies(cases)
        replies = {"start": [old.text for old in olds], "best": [new.text for new in news]}
        if behaviour.is_local:
            trials = yield from behaviour.trials(cases, HELD_OUT)
            for trial, new in zip(trials, news, strict=True):
                trial.after = new.text
            same = [trial.outcome == "same" for trial in trials]
            # A local model's greedy reply is the same each time.
            return HeldOut(inputs, trials, replies, {"start": [True] * len(same), "best": same})
        again = yield from behaviour.originals(inputs, 1)
        own = yield from behaviour.agree(inputs, olds, again)
        same = (yield from behaviour.agree(inputs, olds, news)) if proof.edits else own
        trials = [
            trial_of(case, old, new, "same" if agrees or not proof.edits else "changed")
            for case, old, new, agrees in zip(inputs, olds, news, same, strict=True)
        ]
        with suppress(BudgetSpent):  # Then a difference that may be chance counts as a change.
            trials = yield from behaviour.trials(cases, HELD_OUT)
        return HeldOut(inputs, trials, replies, {"start": own, "best": same})

    def _guard_rules(self, reserve: float) -> Steps[None]:
        try:
            yield from self.adherence.restore(reserve)
        except BudgetSpent:
            self.proof.restore(list(self.proof.edits), OUT_OF_BUDGET)

    def _fresh_inputs(self, count: int, draw: int) -> Steps[list[Input]]:
        proof = self.proof
        # The latest edits are those to rules, where a loss would matter most.
        numbers = [n for n in reversed(proof.edits) if n not in proof.triage.repeats][:count]
        texts = [proof.triage.in_context(number) for number in numbers]
        return [own[0] for own in (yield from proof.inputs.write(texts, 2, draw)) if own]
