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
from promptshear.search.shrink.behaviour import ALONE, TOGETHER, trial_of
from promptshear.search.shrink.findings import Trial
from promptshear.search.shrink.inputs import Input
from promptshear.search.shrink.proof import MOST_BISECTIONS, Proof
from promptshear.tasks.generation.metrics.same import is_structured, is_tool_call, plainly_differ

_INPUTS_PER_DRAW = 4
_FIRST_DRAW = 10
_ROWS_PER_INPUT = 4  # Of the log, for each input that a rule gets.
_INPUT_TOKENS = 90  # To write one, and to read it behind both prompts.
_MOST_SETS = 3  # Of inputs, for one rule.
# A rule's shortfall, in inputs and in standard errors. Any edit flips a few close calls, both
# ways, so that one of many rules nearly always falls short by chance.
_DOUBTFUL, _CLEAR = (2, 1.0), (3, 2.0)
_LINGERING = (3, 1.0)  # For a rule that has failed, which could otherwise slip through by chance.
_SPARE = 0.25  # A rule may start with this share more than its count of inputs.
_LEAST_EFFECT = 1 / 3  # Of the rule's effect on a reply that obeys it, for another to obey it too.
_LEAST_GAP = 1.0  # Nats, between a faint rule's effects on two replies, for only one to obey it.

Rules = Mapping[int, Sequence[Input]]  # The inputs for each passage.
Pairs = Mapping[Input, tuple[Reply, Reply]]  # The original's reply, and a shorter prompt's.


class Flips(NamedTuple):
    """The inputs on which a rule is obeyed under only one of the prompts."""

    lost: dict[Input, Trial]
    gained: int

    @property
    def net_loss(self) -> int:
        return len(self.lost) - self.gained

    def exceed_chance(self, least: int, standard_errors: float) -> bool:
        chance = standard_errors * math.sqrt(len(self.lost) + self.gained)
        return self.net_loss >= max(least, chance)


class Adherence:
    def __init__(self, proof: Proof) -> None:
        self._proof = proof
        self._behaviour = proof.behaviour
        self._texts = [passage.text for passage in proof.outline.passages]
        self._draws = itertools.count(_FIRST_DRAW)
        self._counted: list[int] = []
        self._procedures: list[int] = []
        self._failed: set[int] = set()
        self._shown: list[int] = []  # The rules that are counted on inputs of their own.
        self.flipped_fields = 0, 0  # In the last count: on how many inputs, and of how many.

    def tokens(self, count: int) -> float:
        """Generously, what the first count costs with `count` inputs for each rule."""
        return self.recount_tokens(count) * (1 + _INPUT_TOKENS / self._behaviour.reply_tokens)

    def recount_tokens(self, count: int) -> float:
        return (len(self._exercised()) + _ROWS_PER_INPUT) * count * self._behaviour.reply_tokens

    def restore(self, count: int, reserve: float) -> Steps[None]:
        """Put edits back until no rule is weakened and no field changes.

        All of them go back if only `reserve` is left.
        """
        proof, weak, lost = self._proof, dict[int, Flips](), dict[Input, Trial]()
        if proof.edits and not self._counted:
            yield from self._find_inputs(count)
        for done in itertools.count():
            if not proof.edits:
                return
            # What failed goes first. But a cut that goes back can weaken any rule.
            if not (lost := (yield from self._changed_fields([] if weak else list(lost)))):
                weak = yield from self._weakened(list(weak), count)
                weak = weak or (yield from self._weakened(self._counted, count))
            if weak:
                number = max(weak, key=lambda n: weak[n].net_loss)
                lost, rule = weak[number].lost, shorten(self._texts[number], 80)
                reason = f"With it gone too, the model obeyed this less often: {rule}"
                culprit = self._culprit(number, list(lost))
            elif lost := lost or (yield from self._changed_fields(self._every_input(count))):
                reason = "With it gone too, a field, a tool call or the reply's format changed."
                culprit = proof.culprit(proof.edits, next(iter(lost)))
            else:
                return
            culprits = list(proof.edits)
            recount = self.recount_tokens(count) + (1 + len(weak)) * proof.passage_tokens
            spare = (yield CheckBudget()).tokens - reserve - recount
            bisection = proof.passage_tokens * len(culprits).bit_length()
            if done < MOST_BISECTIONS and spare >= bisection:
                culprits = [(yield from culprit)]
            elif spare >= 0:
                culprits = culprits[len(culprits) // 2 :]
            proof.restore(culprits, reason, list(lost.values()))
            # The original may have been lucky on the old inputs, so new ones join them.
            yield from self._add_inputs([n for n in weak if proof.edits], count, _MOST_SETS - 1)

    def _changed_fields(self, inputs: list[Input]) -> Steps[dict[Input, Trial]]:
        """One such change is enough, unless the original all but gave the new value itself."""
        prompt = self._proof.prompt
        pairs = yield from self._differing(prompt, inputs)
        flipped = [
            own
            for own, (old, new) in pairs.items()
            if (is_structured(old.text) or is_tool_call(new.text)) and plainly_differ(old, new)
        ]
        trials = yield from self._behaviour.trials([(prompt, own) for own in flipped], TOGETHER)
        self.flipped_fields = len(flipped), len(inputs)
        return {i: own for i, own in zip(flipped, trials, strict=True) if own.outcome == "changed"}

    def _weakened(self, numbers: list[int], count: int) -> Steps[dict[int, Flips]]:
        """A shortfall may be chance, so its rule gets more inputs until it fades or is clear."""
        for sets in range(1, _MOST_SETS + 1):
            flips = yield from self._flips(self._proof.prompt, self._inputs(numbers, count))
            numbers = [number for number in numbers if flips[number].exceed_chance(*_DOUBTFUL)]
            if weak := {n: flips[n] for n in numbers if flips[n].exceed_chance(*self._bar(n))}:
                break
            if sets < _MOST_SETS:
                yield from self._add_inputs(numbers, count, sets)
        else:  # A doubt stands where the rewriter wrote too few inputs to settle it.
            weak = {n: flips[n] for n in numbers if self._lacks_inputs(n, count, 1)}
        self._failed.update(weak)
        return weak

    def _bar(self, number: int) -> tuple[int, float]:
        if number not in self._shown:
            return _DOUBTFUL
        return _LINGERING if number in self._failed else _CLEAR

    def _rules(self) -> list[int]:
        proof = self._proof
        return [
            number
            for number, passage in enumerate(proof.outline.passages)
            if proof.edits.get(number) != ""
            # A fixed example's values are no rule, since other inputs rightly get other values.
            if (number in proof.triage.protected and not passage.is_example)
            or proof.is_needed(number)
            or proof.triage.is_rule(number)
        ]

    def _exercised(self) -> list[int]:
        """The rules that inputs may be written for."""
        protected = self._proof.triage.protected
        return [n for n in self._rules() if n not in protected or n in self._procedures]

    def _sways_replies(self, number: int) -> bool:
        return self._proof.is_needed(number) or number in self._procedures

    def _find_inputs(self, count: int) -> Steps[None]:
        proof = self._proof
        self._procedures = yield from proof.triage.procedures()
        numbers = self._exercised()
        yield from self._draw([n for n in numbers if len(proof.own.get(n, ())) <= 2], [0])
        yield from self._behaviour.originals([own for n in numbers for own in proof.own[n]])
        # The log may never meet a condition, so such a rule is counted even if it shows faintly.
        shown = [
            number
            for number in numbers
            if self._sways_replies(number)
            or self._is_quoted(number)
            or proof.triage.is_conditional(number)
        ]
        yield from self._draw(shown, range(1, math.ceil(count / _INPUTS_PER_DRAW)))
        self._shown = shown
        self._counted = [n for n in self._rules() if n in shown or n not in numbers]

    def _inputs(self, numbers: list[int], count: int) -> Rules:
        """Rows of the log, and a rule's own inputs. One that has none borrows the others'."""
        rows = self._proof.inputs.logged[: _ROWS_PER_INPUT * count]
        written = {number: self._proof.own[number] for number in self._shown}
        others = [own for inputs in written.values() for own in inputs]
        return {n: [*dict.fromkeys(written.get(n, others) + rows)] for n in numbers}

    def _every_input(self, count: int) -> list[Input]:
        return [*dict.fromkeys(itertools.chain(*self._inputs(self._counted, count).values()))]

    def _lacks_inputs(self, number: int, count: int, sets: int) -> bool:
        """Whether it has inputs of its own, but no more than `sets` times `count`."""
        return number in self._shown and len(self._proof.own[number]) <= (sets + _SPARE) * count

    def _add_inputs(self, numbers: list[int], count: int, sets: int) -> Steps[None]:
        few = [number for number in numbers if self._lacks_inputs(number, count, sets)]
        yield from self._draw(few, range(math.ceil(count / _INPUTS_PER_DRAW)))

    def _draw(self, numbers: list[int], manners: Sequence[int]) -> Steps[None]:
        proof = self._proof
        texts = [proof.triage.in_context(number) for number in numbers]
        for manner in manners if numbers else ():
            draw = next(self._draws)
            written = yield from proof.inputs.write(texts, _INPUTS_PER_DRAW, draw, manner)
            for number, inputs in zip(numbers, written, strict=True):
                proof.own[number] = [*proof.own.get(number, ()), *inputs]

    def _is_quoted(self, number: int) -> bool:
        """Whether the original's replies to its inputs give one of its details."""
        olds = (self._behaviour.first_replies.get(own) for own in self._proof.own.get(number, ()))
        return any(self._behaviour.details.drops(number, old.text) for old in olds if old)

    def _differing(self, prompt: Prompt, inputs: list[Input]) -> Steps[Pairs]:
        olds = yield from self._behaviour.originals(inputs)
        news = yield from self._behaviour.replies([(prompt, own) for own in inputs])
        replies = zip(inputs, olds, news, strict=True)
        return {own: (old, new) for own, old, new in replies if old.text not in ("", new.text)}

    def _flips(self, prompt: Prompt, rules: Rules) -> Steps[dict[int, Flips]]:
        drops = self._behaviour.details.drops
        inputs = [*dict.fromkeys(itertools.chain(*rules.values()))]
        pairs = yield from self._differing(prompt, inputs)
        found = {}
        for number, own_inputs in rules.items():
            own = {i: pairs[i] for i in own_inputs if i in pairs}
            if number in self._shown and not self._is_quoted(number):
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

    def _by_effect(self, number: int, pairs: Pairs) -> Steps[list[int]]:
        """A reply obeys a rule that makes it likelier. -1 where only the old one does."""
        cases = [(own, reply) for own, pair in pairs.items() for reply in pair]
        without = self._proof.alone(number)
        effects = yield from self._behaviour.losses([(without, *case) for case in cases])

        def outweighs(one: int, other: int) -> bool:
            if not self._sways_replies(number):
                return effects[one] - effects[other] > _LEAST_GAP
            obeys = not ALONE.allows(effects[one], self._behaviour.length(cases[one][1]))
            return obeys and effects[other] < _LEAST_EFFECT * effects[one]

        return [outweighs(i + 1, i) - outweighs(i, i + 1) for i in range(0, len(cases), 2)]

    def _culprit(self, number: int, lost: list[Input]) -> Steps[int]:
        def holds(prompt: Prompt) -> Steps[bool]:
            flips = yield from self._flips(prompt, {number: lost})
            return 2 * len(flips[number].lost) <= len(lost)

        return (yield from self._proof.first_to_fail(self._proof.edits, holds))
