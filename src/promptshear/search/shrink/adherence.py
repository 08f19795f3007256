"""Whether a local model obeys the rules that stay as often as it did before the cuts.

A reply can turn on one close token, and so stop obeying a rule with hardly any loss of likelihood.
Only a count over many generated replies shows that.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from promptshear.models.base import Reply
from promptshear.prompts.template import Prompt
from promptshear.prompts.units import shorten
from promptshear.search.requests import CheckBudget, Steps
from promptshear.search.shrink.behaviour import ALONE, trial_of
from promptshear.search.shrink.findings import Trial
from promptshear.search.shrink.inputs import Input
from promptshear.search.shrink.proof import MOST_BISECTIONS, Proof

_INPUTS_PER_DRAW = 4
_FIRST_DRAW = 10
_ROWS_PER_INPUT = 4  # Of the log, for each input that a rule gets.
_INPUT_TOKENS = 90  # To write one, and to read it behind both prompts.
_LEAST_NET_LOSS = 2  # Any edit flips a few close calls, in both directions.
_STANDARD_ERRORS = 1.3
_LEAST_EFFECT = 1 / 3  # Of the rule's effect on a reply that obeys it, for another to obey it too.

Rules = Mapping[int, Sequence[Input]]  # The inputs for each passage.


class Flips(NamedTuple):
    """The inputs on which a rule is obeyed under only one of the prompts."""

    lost: dict[Input, Trial]
    gained: int

    @property
    def net_loss(self) -> int:
        return len(self.lost) - self.gained

    def weakened(self, standard_errors: float) -> bool:
        chance = standard_errors * math.sqrt(len(self.lost) + self.gained)
        return self.net_loss >= max(_LEAST_NET_LOSS, chance)


class Adherence:
    def __init__(self, proof: Proof) -> None:
        self._proof = proof
        self._behaviour = proof.behaviour
        self._texts = [passage.text for passage in proof.outline.passages]
        self._draws = itertools.count(_FIRST_DRAW)
        self._shown: list[int] = []  # The rules whose obedience shows on written inputs.

    def tokens(self, count: int) -> float:
        """Generously, what the first count costs with `count` inputs for each rule."""
        rules = [n for n in self._rules() if n not in self._proof.triage.protected]
        return self._tokens(len(rules), count)

    def restore(self, count: int, reserve: float) -> Steps[None]:
        """Put edits back until no rule is weakened, or all of them if only `reserve` is left."""
        proof, rounds = self._proof, 0
        rules = (yield from self._inputs(count)) if proof.edits else {}
        while proof.edits:
            flips = yield from self._flips(proof.prompt, rules)
            # A rule that held is not counted again. One that failed loses the benefit of the doubt.
            doubt = 0 if rounds else _STANDARD_ERRORS
            if not (rules := {n: own for n, own in rules.items() if flips[n].weakened(doubt)}):
                return
            rounds += 1
            number = max(rules, key=lambda n: flips[n].net_loss)
            lost, culprits = flips[number].lost, list(proof.edits)
            recount = self._tokens(len(rules), count) + 2 * proof.passage_tokens
            spare = (yield CheckBudget()).tokens - reserve - recount
            bisection = proof.passage_tokens * len(culprits).bit_length()
            if rounds <= MOST_BISECTIONS and spare >= bisection:
                culprits = [(yield from self._culprit(number, list(lost)))]
            elif spare >= 0:
                culprits = culprits[len(culprits) // 2 :]
            rule = shorten(self._texts[number], 80)
            reason = f"With it gone too, the model obeyed this less often: {rule}"
            proof.restore(culprits, reason, list(lost.values()))
            if proof.edits:
                rules |= yield from self._fresh_inputs(rules, count)

    def _tokens(self, rules: int, count: int) -> float:
        return (rules + _ROWS_PER_INPUT) * count * (_INPUT_TOKENS + self._behaviour.reply_tokens)

    def _rules(self) -> list[int]:
        proof = self._proof
        return [
            number
            for number in range(len(self._texts))
            if proof.edits.get(number) != ""
            if number in proof.triage.protected
            or proof.is_needed(number)
            or proof.triage.is_rule(number)
        ]

    def _inputs(self, count: int) -> Steps[dict[int, list[Input]]]:
        """No input is written for a protected rule, which has the log's rows alone."""
        proof, rules = self._proof, self._rules()
        numbers = [number for number in rules if number not in proof.triage.protected]
        yield from self._write([n for n in numbers if len(proof.own.get(n, ())) <= 2], 1)
        yield from self._behaviour.originals([own for n in numbers for own in proof.own[n]])
        # Where obedience does not show in these replies, more would not help.
        self._shown = [n for n in numbers if proof.is_needed(n) or self._is_quoted(n)]
        yield from self._write(self._shown, math.ceil(count / _INPUTS_PER_DRAW) - 1)
        rows = proof.inputs.logged[: _ROWS_PER_INPUT * count]
        return {
            n: [*dict.fromkeys(proof.own[n] + rows)] if n in self._shown else rows for n in rules
        }

    def _fresh_inputs(self, rules: Rules, count: int) -> Steps[dict[int, list[Input]]]:
        """The original may have been lucky on the old ones, and then no edit could match it."""
        numbers = [number for number in rules if number in self._shown]
        written = yield from self._write(numbers, math.ceil(count / _INPUTS_PER_DRAW))
        return {number: own for number, own in written.items() if 2 * len(own) > count}

    def _write(self, numbers: list[int], draws: int) -> Steps[dict[int, list[Input]]]:
        proof = self._proof
        texts = [proof.triage.in_context(number) for number in numbers]
        found: dict[int, list[Input]] = {number: [] for number in numbers}
        for draw in itertools.islice(self._draws, draws):
            written = yield from proof.inputs.write(texts, _INPUTS_PER_DRAW, draw)
            for number, inputs in zip(numbers, written, strict=True):
                found[number] += inputs
        proof.own |= {n: [*proof.own.get(n, ()), *own] for n, own in found.items()}
        return found

    def _is_quoted(self, number: int) -> bool:
        """Whether the original's replies to its inputs give one of its details."""
        olds = (self._behaviour.first_replies.get(own) for own in self._proof.own.get(number, ()))
        return any(self._behaviour.details.drops(number, old.text) for old in olds if old)

    def _flips(self, prompt: Prompt, rules: Rules) -> Steps[dict[int, Flips]]:
        behaviour, drops = self._behaviour, self._behaviour.details.drops
        inputs = list(dict.fromkeys(own for inputs in rules.values() for own in inputs))
        olds = yield from behaviour.originals(inputs)
        news = yield from behaviour.replies([(prompt, own) for own in inputs])
        pairs = {i: (a, b) for i, a, b in zip(inputs, olds, news, strict=True) if a.text != b.text}
        found = {}
        for number, own_inputs in rules.items():
            own = {i: pairs[i] for i in own_inputs if i in pairs and pairs[i][0].text}
            if self._proof.is_needed(number) and not self._is_quoted(number):
                own = {i: pair for i, pair in own.items() if i in self._proof.own[number]}
                signs = yield from self._by_effect(number, own)
            else:
                signs = [
                    drops(number, b.text, a.text) - drops(number, a.text, b.text)
                    for a, b in own.values()
                ]
            lost = [i for i, sign in zip(own, signs, strict=True) if sign < 0]
            trials = {i: trial_of(i, *own[i], "changed") for i in lost}
            found[number] = Flips(trials, signs.count(1))
        return found

    def _by_effect(
        self, number: int, pairs: Mapping[Input, tuple[Reply, Reply]]
    ) -> Steps[list[int]]:
        """A reply obeys a rule that makes it much likelier. -1 where only the old one does."""
        cases = [(own, reply) for own, pair in pairs.items() for reply in pair]
        without = self._proof.alone(number)
        effects = yield from self._behaviour.losses([(without, *case) for case in cases])

        def outweighs(one: int, other: int) -> bool:
            obeys = not ALONE.allows(effects[one], self._behaviour.length(cases[one][1]))
            return obeys and effects[other] < _LEAST_EFFECT * effects[one]

        return [outweighs(i + 1, i) - outweighs(i, i + 1) for i in range(0, len(cases), 2)]

    def _culprit(self, number: int, lost: list[Input]) -> Steps[int]:
        def holds(prompt: Prompt) -> Steps[bool]:
            flips = yield from self._flips(prompt, {number: lost})
            return 2 * len(flips[number].lost) <= len(lost)

        return (yield from self._proof.first_to_fail(self._proof.edits, holds))
