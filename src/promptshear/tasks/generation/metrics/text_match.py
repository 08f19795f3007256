"""Metrics that compare or search the output's text."""

import re
import unicodedata
from collections import Counter
from typing import Literal

from pydantic import Field, field_validator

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

    def gist(self, output: str) -> object:
        return output.strip() if self.strict else tuple(words(output))


class TokenF1(Rule):
    @property
    def needs_reference(self) -> bool:
        return True

    def score(self, case: Case) -> float:
        given, wanted = Counter(words(case.output)), Counter(words(case.reference))
        return 2 * (given & wanted).total() / max(1, given.total() + wanted.total())


class Contains(Rule):
    strings: Texts = Field((), description="By default, the row's reference.")
    need: Literal["any", "all"] = "any"
    case_sensitive: bool = False

    @property
    def needs_reference(self) -> bool:
        return not self.strings

    def score(self, case: Case) -> float:
        fold = str if self.case_sensitive else str.casefold
        found = [fold(s) in fold(case.output) for s in self.strings or [case.reference.strip()]]
        return any(found) if self.need == "any" else all(found)


class Avoids(Rule):
    strings: Texts = Field(min_length=1)
    case_sensitive: bool = False

    def score(self, case: Case) -> float:
        """An empty output scores 0, or the search would learn to say nothing."""
        fold = str if self.case_sensitive else str.casefold
        return bool(case.output) and not any(fold(s) in fold(case.output) for s in self.strings)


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
