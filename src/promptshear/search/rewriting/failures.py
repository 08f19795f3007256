"""Group a prompt's failures by the metric's feedback, and find the rows that are like them."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from promptshear.prompts.units import SPACED_WORD
from promptshear.tasks.base import Outcomes

_PARTICULAR = re.compile(r"""(?<!\w)(['"])(?:\\.|(?!\1)[^\\])*\1|(?<![\w.])-?\d+(?:[.,]\d+)*\b""")


class Group(NamedTuple):
    fault: str  # The feedback that its rows share. Empty for those that share none.
    places: list[int]  # In the outcomes.


def full_score(start: Outcomes) -> float:
    """1, or 0 for a metric that only takes points away."""
    return 0.0 if start.values.min() < 0 and start.values.max() <= 0 else 1.0


def failing(outcomes: Outcomes, full: float) -> list[int]:
    """Below the `full` score or, on a scale that goes higher, below the best row."""
    top = max(full, float(outcomes.values.max()))
    return [place for place, value in enumerate(outcomes.values) if value < top - 1e-9]


def feedback_at(outcomes: Outcomes, place: int) -> str:
    return "" if outcomes.feedback is None else str(outcomes.feedback[place])


def failure_groups(outcomes: Outcomes, full: float = 1.0) -> list[Group]:
    """Largest first: by the right class or else by each line of feedback, less what it quotes."""
    found: dict[object, dict[int, str]] = defaultdict(dict)
    failures = failing(outcomes, full)
    for place in failures:
        feedback = feedback_at(outcomes, place)
        if outcomes.truth is not None:
            found[outcomes.truth[place]][place] = feedback
            continue
        for line in filter(None, map(str.strip, _PARTICULAR.sub("…", feedback).splitlines())):
            found[line][place] = line
    groups = [
        Group(Counter(own.values()).most_common(1)[0][0], list(own))
        for own in found.values()
        if len(own) > 1 or outcomes.truth is not None
    ]
    grouped = {place for group in groups for place in group.places}
    if rest := [place for place in failures if place not in grouped]:
        groups.append(Group("", rest))
    return sorted(groups, key=lambda group: -len(group.places))


class Likeness:
    """Cosine similarity between texts, under TF-IDF."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._counts = Counter(word for text in texts for word in set(words(text)))
        self._total = len(texts)
        self._vectors = list(map(self._vector, texts))

    def nearest(self, text: str, among: Iterable[int]) -> list[int]:
        wanted = self._vector(text)
        return sorted(
            among,
            key=lambda i: -sum(wanted.get(word, 0) * n for word, n in self._vectors[i].items()),
        )

    def _vector(self, text: str) -> Mapping[str, float]:
        # A word that only one text has makes it like no other.
        shared = [word for word in words(text) if self._counts[word] > 1]
        weights = {word: math.log(self._total / self._counts[word]) for word in shared}
        size = math.hypot(*weights.values()) or 1.0
        return {word: weight / size for word, weight in weights.items()}


def words(text: str) -> list[str]:
    """Also in scripts that put no spaces between them."""
    pieces = SPACED_WORD.findall(text.casefold())
    return [word for piece in pieces for word in re.findall(r"\w+", piece)]
