"""Metrics that compare or search the output's text."""

import re
import unicodedata
from collections import Counter
from typing import Literal

from pydantic import Field, field_validator

from promptshear.messages import listed, quoted
from promptshear.tasks.generation.metrics.base import Case, Rule, Text, Texts

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Each Japanese or Chinese character counts as a word.
_SEPARATOR = re.compile(rf"\s+|(?=[{_UNSPACED}])|(?<=[{_UNSPACED}])")
_AROUND_WORD = "\"'`*.,;:!?()[]“”‘’«»。、"  # noqa: RUF001


def words(text: str) -> list[str]:
    """Without case, or the punctuation around them. Signs stay: -5 is not 5, nor C++ C.

    >>> words('"Paris," I said: -5.')
    ['paris', 'i', 'said', '-5']
    """
    pieces = _SEPARATOR.split(unicodedata.normalize("NFKC", text).casefold())
    spelt = [re.sub(r"^\.(?=\d)", "0.", piece).strip(_AROUND_WORD) for piece in pieces]
    return [word for word in spelt if word] or text.split()


class ExactMatch(Rule):
    strict: bool = Field(False, description="Case and punctuation count too.")

    @property
    def needs_reference(self) -> bool:
        return True

    def score(self, case: Case) -> float:
        return self.gist(case.output) == self.gist(case.reference)

    def feedback(self, case: Case) -> str:
        return f"The reply should be exactly {quoted(case.reference)}."

    def gist(self, output: str) -> object:
        return output.strip() if self.strict else tuple(words(output))


class TokenF1(Rule):
    @property
    def needs_reference(self) -> bool:
        return True

    def score(self, case: Case) -> float:
        given, wanted = Counter(words(case.output)), Counter(words(case.reference))
        return 2 * (given & wanted).total() / max(1, given.total() + wanted.total())

    def feedback(self, case: Case) -> str:
        given, wanted = Counter(words(case.output)), Counter(words(case.reference))
        faults = {"lacks words of": wanted - given, "has words that are not in": given - wanted}
        return "\n".join(
            f"The reply {fault} the right answer: {quoted(' '.join(own))}."
            for fault, own in faults.items()
            if own
        )


class Contains(Rule):
    strings: Texts = Field((), description="By default, the row's reference.")
    need: Literal["any", "all"] = "any"
    case_sensitive: bool = False

    @property
    def needs_reference(self) -> bool:
        return not self.strings

    def score(self, case: Case) -> float:
        found = _found(self._strings(case), case.output, self.case_sensitive)
        return bool(found) if self.need == "any" else len(found) == len(self._strings(case))

    def feedback(self, case: Case) -> str:
        found = _found(self._strings(case), case.output, self.case_sensitive)
        missing = [text for text in self._strings(case) if text not in found]
        return f"The reply should hold {self.need} of these: {listed(missing)}."

    def _strings(self, case: Case) -> tuple[str, ...]:
        return self.strings or (case.reference.strip(),)


class Avoids(Rule):
    strings: Texts = Field(min_length=1)
    case_sensitive: bool = False

    def score(self, case: Case) -> float:
        """An empty output scores 0, or the search would learn to say nothing."""
        return bool(case.output) and not _found(self.strings, case.output, self.case_sensitive)

    def feedback(self, case: Case) -> str:
        found = _found(self.strings, case.output, self.case_sensitive)
        return f"The reply must not hold {listed(found)}." if found else "The reply is empty."


class Regex(Rule):
    pattern: Text
    whole: bool = Field(False, description="The whole output must match.")

    @field_validator("pattern")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        try:
            re.compile(pattern)
        except re.error as error:
            raise ValueError(f"not a regular expression ({error})") from None
        return pattern

    def score(self, case: Case) -> float:
        return bool((re.fullmatch if self.whole else re.search)(self.pattern, case.output))

    def feedback(self, case: Case) -> str:
        return f"The reply should {'be' if self.whole else 'hold'} a match for {self.pattern}"


def _found(strings: tuple[str, ...], output: str, case_sensitive: bool) -> list[str]:
    fold = str if case_sensitive else str.casefold
    return [text for text in strings if fold(text) in fold(output)]
