"""Whether a local model obeys the rules that stay as often as it did before the cuts.

A reply can turn on one close token, and so stop obeying a rule with hardly any loss of likelihood.
Only a count over many generated replies shows that.
"""

import itertools
import math
from collections.abc import Mapping
from typing import NamedTuple

from promptshear.models.base import Reply
from promptshear.prompts.template import Prompt
from promptshear.prompts.units import shorten
from promptshear.search.requests import CheckBudget, Steps
from promptshear.search.shrink.behaviour import ALONE, TOGETHER, trial_of
from promptshear.search.shrink.findings import Obedience, Trial
from promptshear.search.shrink.inputs import Input
from promptshear.search.shrink.proof import MOST_BISECTIONS, Proof
from promptshear.search.shrink.sample import INPUTS, ROWS, Rules, Sample
from promptshear.tasks.generation.metrics.same import is_structured, is_tool_call, plainly_differ

_INPUT_TOKENS = 90  # To write one, and to read it behind both prompts.
_MOST_SETS = 3  # Of inputs, for one rule.
# A rule's shortfall, in inputs and in standard errors. Any edit flips a few close calls, both
# ways, so that one of many rules nearly always falls short by chance.
_DOUBTFUL, _CLEAR = (2, 1.0), (3, 2.0)
_LINGERING = (3, 1.0)  # For a rule that has failed, which could otherwise slip through by chance.
_LEAST_EFFECT = 1 / 3  # Of the rule's effect on a reply that obeys it, for another to obey it too.
_LEAST_GAP = 1.0  # Nats, between a faint rule's effects on two replies, for only one to obey it.

Pairs = Mapping[Input, tuple[Reply, Reply]]  # The original's reply, and a shorter prompt's.


class Flips(NamedTuple):
    """The inputs on which a rule is obeyed under only one of the prompts."""

    lost: dict[Input, Trial]
    gained: int
    inputs: int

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
        self._sample = Sample(proof)
        self._texts = [passage.text for passage in proof.outline.passages]
        self._failed: set[int] = set()
        self._counts: dict[int, Flips] = {}  # Each rule's latest.
        self._flipped = 0, 0

    @property
    def obedience(self) -> dict[int, Obedience]:
        """Under the shorter prompt, if any. A rule that no reply showed has no count to give."""
        return {
            number: Obedience(
                inputs=own.inputs,
                lost=len(own.lost),
                gained=own.gained,
                doubtful=own.exceed_chance(*_DOUBTFUL),
            )
            for number, own in self._counts.items()
            if self._proof.edits and self._sample.is_seen(number)
        }

    @property
    def flipped_fields(self) -> tuple[int, int]:
        """On how many inputs a close call went the other way, and of how many."""
        return self._flipped if self._proof.edits else (0, 0)

    @property
    def tokens(self) -> float:
        """Generously, what the first count costs."""
        return self.recount_tokens * (1 + _INPUT_TOKENS / self._behaviour.reply_tokens)

    @property
    def recount_tokens(self) -> float:
        return (len(self._sample.exercised()) * INPUTS + ROWS) * self._behaviour.reply_tokens

    def restore(self, reserve: float) -> Steps[None]:
        """Put edits back until no rule is weakened and no field changes.

        All of them go back if only `reserve` is left.
        """
        proof, weak, lost = self._proof, dict[int, Flips](), dict[Input, Trial]()
        if proof.edits and not self._sample.counted:
            yield from self._sample.find()
        for done in itertools.count():
            if not proof.edits:
                return
            # What failed goes first. But a cut that goes back can weaken any rule.
            if not (lost := (yield from self._changed_fields([] if weak else list(lost)))):
                weak = yield from self._weakened(list(weak))
                weak = weak or (yield from self._weakened(self._sample.counted))
            if weak:
                number = max(weak, key=lambda n: weak[n].net_loss)
                lost, rule = weak[number].lost, shorten(self._texts[number], 80)
                reason = f"With it gone too, the model obeyed this less often: {rule}"
                culprit = self._culprit(number, list(lost))
            elif lost := lost or (yield from self._changed_fields(self._sample.every())):
                reason = "With it gone too, a field, a tool call or the reply's format changed."
                culprit = proof.culprit(proof.edits, next(iter(lost)))
            else:
                return
            culprits = list(proof.edits)
            recount = self.recount_tokens + (1 + len(weak)) * proof.passage_tokens
            spare = (yield CheckBudget()).tokens - reserve - recount
            bisection = proof.passage_tokens * len(culprits).bit_length()
            if done < MOST_BISECTIONS and spare >= bisection:
                culprits = [(yield from culprit)]
            elif spare >= 0:
                culprits = culprits[len(culprits) // 2 :]
            proof.restore(culprits, reason, list(lost.values()))
            # The original may have been lucky on the old inputs, so new ones join them.
            yield from self._sample.add([n for n in weak if proof.edits], _MOST_SETS - 1)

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
        self._flipped = len(flipped), len(inputs)
        return {i: own for i, own in zip(flipped, trials, strict=True) if own.outcome == "changed"}

    def _weakened(self, numbers: list[int]) -> Steps[dict[int, Flips]]:
        """A shortfall may be chance, so its rule gets more inputs until it fades or is clear."""
        for sets in range(1, _MOST_SETS + 1):
            flips = yield from self._flips(self._proof.prompt, self._sample.of(numbers))
            self._counts |= flips
            numbers = [number for number in numbers if flips[number].exceed_chance(*_DOUBTFUL)]
            if weak := {n: flips[n] for n in numbers if flips[n].exceed_chance(*self._bar(n))}:
                break
            if sets < _MOST_SETS:
                yield from self._sample.add(numbers, sets)
        else:  # A doubt stands where the rewriter wrote too few inputs to settle it.
            weak = {n: flips[n] for n in numbers if self._sample.lacks(n, 1)}
        self._failed.update(weak)
        return weak

    def _bar(self, number: int) -> tuple[int, float]:
        if number not in self._sample.shown:
            return _DOUBTFUL
        return _LINGERING if number in self._failed else _CLEAR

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
        for number, asked in rules.items():
            by_effect = number in self._sample.shown and not self._sample.is_quoted(number)
            counted = [i for i in asked if not by_effect or i in self._proof.own[number]]
            own = {i: pairs[i] for i in counted if i in pairs}
            if by_effect:
                signs = yield from self._by_effect(number, own)
            else:
                signs = [
                    drops(number, b.text, a.text) - drops(number, a.text, b.text)
                    for a, b in own.values()
                ]
            lost = [i for i, sign in zip(own, signs, strict=True) if sign < 0]
            trials = {i: trial_of(i, *own[i], "changed") for i in lost}
            found[number] = Flips(trials, signs.count(1), len(counted))
        return found

    def _by_effect(self, number: int, pairs: Pairs) -> Steps[list[int]]:
        """A reply obeys a rule that makes it likelier. -1 where only the old one does."""
        cases = [(own, reply) for own, pair in pairs.items() for reply in pair]
        without = self._proof.alone(number)
        effects = yield from self._behaviour.losses([(without, *case) for case in cases])

        def outweighs(one: int, other: int) -> bool:
            if not self._sample.sways_replies(number):
                return effects[one] - effects[other] > _LEAST_GAP
            obeys = not ALONE.allows(effects[one], self._behaviour.length(cases[one][1]))
            return obeys and effects[other] < _LEAST_EFFECT * effects[one]

        return [outweighs(i + 1, i) - outweighs(i, i + 1) for i in range(0, len(cases), 2)]

    def _culprit(self, number: int, lost: list[Input]) -> Steps[int]:
        def holds(prompt: Prompt) -> Steps[bool]:
            flips = yield from self._flips(prompt, {number: lost})
            return 2 * len(flips[number].lost) <= len(lost)

        return (yield from self._proof.first_to_fail(self._proof.edits, holds))
