"""Which rules are counted for obedience, and on which inputs."""

import itertools
from collections.abc import Iterable, Mapping, Sequence

from promptshear.search.requests import Steps
from promptshear.search.shrink.inputs import Input
from promptshear.search.shrink.proof import Proof

# A set of inputs for one rule, and rows of the log. Fixed, since a smaller count misses losses.
INPUTS, ROWS = 12, 48
_INPUTS_PER_DRAW = 4
_DRAWS = INPUTS // _INPUTS_PER_DRAW
_FIRST_DRAW = 10
_SPARE = 0.25  # A rule may start with this share more than a set of inputs.

Rules = Mapping[int, Sequence[Input]]  # The inputs for each passage.


class Sample:
    def __init__(self, proof: Proof) -> None:
        self._proof = proof
        self._behaviour = proof.behaviour
        self._draws = itertools.count(_FIRST_DRAW)
        self._procedures: list[int] = []
        self.counted: list[int] = []
        self.shown: list[int] = []  # Those that are counted on inputs of their own.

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

    def exercised(self) -> list[int]:
        """The rules that inputs may be written for."""
        protected = self._proof.triage.protected
        return [n for n in self._rules() if n not in protected or n in self._procedures]

    def sways_replies(self, number: int) -> bool:
        return self._proof.is_needed(number) or number in self._procedures

    def find(self) -> Steps[None]:
        proof = self._proof
        self._procedures = yield from proof.triage.procedures()
        numbers = self.exercised()
        yield from self._draw([n for n in numbers if len(proof.own.get(n, ())) <= 2], [0])
        yield from self._behaviour.originals([own for n in numbers for own in proof.own[n]])
        # The log may never meet a condition, so such a rule is counted even if it shows faintly.
        shown = [
            number
            for number in numbers
            if self.sways_replies(number)
            or self.is_quoted(number)
            or proof.triage.is_conditional(number)
        ]
        yield from self._draw(shown, range(1, _DRAWS))
        self.shown = shown
        self.counted = [n for n in self._rules() if n in shown or n not in numbers]

    def of(self, numbers: list[int]) -> Rules:
        """Rows of the log, and a rule's own inputs. One that has none borrows the others'."""
        rows = self._proof.inputs.logged[:ROWS]
        written = {number: self._proof.own[number] for number in self.shown}
        others = [own for inputs in written.values() for own in inputs]
        return {n: [*dict.fromkeys(written.get(n, others) + rows)] for n in numbers}

    def every(self) -> list[Input]:
        return [*dict.fromkeys(itertools.chain(*self.of(self.counted).values()))]

    def lacks(self, number: int, sets: int) -> bool:
        """Whether it has inputs of its own, but no more than so many sets."""
        return number in self.shown and len(self._proof.own[number]) <= (sets + _SPARE) * INPUTS

    def add(self, numbers: list[int], sets: int) -> Steps[None]:
        few = [number for number in numbers if self.lacks(number, sets)]
        yield from self._draw(few, range(_DRAWS))

    def _draw(self, numbers: list[int], manners: Sequence[int]) -> Steps[None]:
        proof = self._proof
        texts = [proof.triage.in_context(number) for number in numbers]
        for manner in manners if numbers else ():
            draw = next(self._draws)
            written = yield from proof.inputs.write(texts, _INPUTS_PER_DRAW, draw, manner)
            for number, inputs in zip(numbers, written, strict=True):
                proof.own[number] = [*proof.own.get(number, ()), *inputs]

    def is_quoted(self, number: int) -> bool:
        """Whether the original's replies to its inputs give one of its details."""
        return self._quoted_on(number, self._proof.own.get(number, ()))

    def is_seen(self, number: int) -> bool:
        """Whether its count could have failed."""
        return number in self.shown or self._quoted_on(number, self._behaviour.first_replies)

    def _quoted_on(self, number: int, inputs: Iterable[Input]) -> bool:
        olds = map(self._behaviour.first_replies.get, inputs)
        return any(self._behaviour.details.drops(number, old.text) for old in olds if old)
