"""Sort a prompt's passages before any is tested: which are protected, repeats, general or rules."""

import heapq
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import compress

from promptshear.prompts import claims
from promptshear.prompts.outline import Outline, Passage
from promptshear.prompts.prefixes import common_prefix
from promptshear.prompts.rules import VITAL
from promptshear.search.requests import Steps
from promptshear.search.shrink import questions
from promptshear.search.shrink.findings import Finding

OUT_OF_BUDGET = "The budget ended before its test did."
JUDGED_VITAL = "The judge says it concerns safety, privacy or law."
# How sure the judge must be that a passage is general: with no word of a rule, and with some.
# Small models lean towards calling everything a rule. A server's verdicts must be unanimous.
_PLAIN, _MARKED, _NEVER = 0.35, 0.5, 1.0
_LEAST_OVERLAP = 0.4  # Of a passage's words, for another to say the same.
_FORMATS = re.compile(r"(?i)format|json|xml|yaml|schema")


class Triage:
    def __init__(self, outline: Outline) -> None:
        passages = self._passages = outline.passages
        self._stems = [claims.stems(own.text) for own in passages]
        counts = Counter(stem for own in self._stems for stem in own)
        rarities = [{s: 1 / counts[s] for s in sorted(own) if counts[s] > 1} for own in self._stems]
        self._weights = [{s: w / sum(own.values()) for s, w in own.items()} for own in rarities]
        self._words = Counter(re.findall(r"\w+", outline.prompt.text))
        self.protected: dict[int, str] = {}  # And why.
        self.repeats: dict[int, int] = {}  # And the first copy of each.
        firsts: dict[object, int] = {}
        follows_vital = False
        title = common_prefix([own.headings for own in passages] or [()])
        for number, own in enumerate(passages):
            continues = number and passages[number - 1].block == own.block and own.refers_back
            # Every row tests a format, and a title says only what the whole prompt is about.
            above = _FORMATS.sub("", " ".join(own.headings[len(title) :]))
            is_vital = bool(VITAL.search(f"{above} {own.lead} {own.text}"))
            follows_vital = is_vital or bool(follows_vital and continues)
            key = (" ".join(own.text.split()), own.headings, own.lead, own.refers_back and number)
            if own.is_fixed:
                self.protected[number] = "It holds a variable, a schema or frozen text."
            elif follows_vital:
                self.protected[number] = "It may concern safety, privacy, law or the format."
            elif firsts.setdefault(key, number) != number:
                self.repeats[number] = firsts[key]

    def findings(self) -> list[Finding]:
        """As they stand before any test."""
        return [
            Finding(
                text=own.text,
                section=" > ".join(own.headings),
                status="protected" if number in self.protected else "untested",
                reason=self.protected.get(number, OUT_OF_BUDGET),
            )
            for number, own in enumerate(self._passages)
        ]

    def kinds(self, numbers: Sequence[int]) -> Steps[list[questions.Kind]]:
        passages = [self._by_itself(number) for number in numbers]
        texts = [" ".join(f"{own.lead} {own.text}".split()) for own in passages]
        return (yield from questions.kinds(texts, [self._needed(n) for n in numbers]))

    def procedures(self) -> Steps[list[int]]:
        """The protected rules that only help a user with a mishap. Their inputs are no attacks."""
        numbers = [
            number
            for number, why in self.protected.items()
            if why == JUDGED_VITAL and claims.is_procedure(self._passages[number].text)
        ]
        verdicts = yield from questions.about_mishaps([self.in_context(n) for n in numbers])
        return [*compress(numbers, verdicts)]

    def in_context(self, number: int) -> str:
        own = self._passages[number]
        before = self._passages[number - 1].text if number and own.refers_back else ""
        context = " ".join(dict.fromkeys(filter(None, [own.lead, before])))
        heading = f"({own.headings[-1]}) " if own.headings else ""
        return " ".join(f"{heading}{context} {own.text}".split())

    def is_rule(self, number: int) -> bool:
        """Whether its words mark it as one. Such a passage goes only where another covers it."""
        own = self._passages[number]
        return not own.is_example and (self._is_strict(own) or claims.is_marked(own.text))

    def is_conditional(self, number: int) -> bool:
        own = self._by_itself(number)
        return claims.is_conditional(f"{own.lead} {own.text}")

    def related(self, number: int) -> list[int]:
        """Its neighbours, and the two passages that share most words with it."""
        nearest = heapq.nlargest(2, self._others(number), key=lambda n: self._overlap(number, n))
        return [number - 1, number + 1, *nearest]

    def cover(self, number: int, taken: Collection[int]) -> int | None:
        """Another passage that seems to say the same, under no condition of its own."""
        own = self._passages[number]
        others = [
            other
            for other in self._others(number)
            if other not in taken and self._overlap(number, other) >= _LEAST_OVERLAP
            if self._passages[other].lead in ("", own.lead)
            if claims.keeps_details(own.text, self._passages[other].text)
        ]
        return max(others, key=lambda other: self._overlap(number, other), default=None)

    def _needed(self, number: int) -> float:
        own = self._by_itself(number)
        if own.is_example or self._is_strict(own):
            return _NEVER
        return _MARKED if claims.is_marked(own.text) or own != self._passages[number] else _PLAIN

    def _by_itself(self, number: int) -> Passage:
        """What merely follows a conditional sentence may be a remark, and is judged alone."""
        own = self._passages[number]
        follows = own.lead.endswith(".") and ":" not in own.lead and not own.refers_back
        return replace(own, lead="") if follows else own

    def _is_strict(self, own: Passage) -> bool:
        """By its own words or those above it, or because it alone names something."""
        above = [own.lead, *(re.sub(r"\d", "", heading) for heading in own.headings[-1:])]
        if own.refers_back:
            above += [p.text for p in self._passages if p.block == own.block and p.stop < own.start]
        return any(map(claims.is_strict, [own.text, *above])) or any(
            self._words[name] == 1 for name in claims.names(own.text)
        )

    def _others(self, number: int) -> list[int]:
        stems = self._stems[number]
        return [n for n, own in enumerate(self._stems) if n != number and not stems.isdisjoint(own)]

    def _overlap(self, number: int, other: int) -> float:
        """The share of its words that the other has, with rare words counting for more."""
        weights = self._weights[number]
        return sum(weights[stem] for stem in weights if stem in self._stems[other])
