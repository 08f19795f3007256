"""What the replies written so far show: which rows tell prompts apart, and which words pay."""

import math
import random
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from operator import itemgetter
from statistics import fmean

import numpy as np

from promptshear.search.problem import Problem
from promptshear.tasks.base import Outcomes

_WORD = re.compile(r"[^\W\d_]+")
_LEAST_EVIDENCE = 2.2  # Standard errors. It takes at least five rows that agree.
_MOST_WORDS = 12
_PRIOR_REPLIES = 3


class ReplyStatistics:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._values: dict[int, list[float]] = defaultdict(list)
        self._replies: dict[int, dict[str, float]] = defaultdict(dict)

    def note(self, rows: Sequence[int], answers: Sequence[Outcomes]) -> None:
        for outcomes in answers:
            for row, value, reply in zip(rows, outcomes.values, outcomes.outputs, strict=True):
                self._values[row].append(float(value))
                self._replies[row][reply] = float(value)

    def order(self, rows: Sequence[int], rng: random.Random) -> list[int]:
        """Places in `rows`, shuffled so that those whose score varies most tend to come first.

        A row that every prompt gets right, or none does, costs as much and ranks nothing.
        """
        seen = [self._values[row] for row in rows]
        spreads = [float(np.std(own)) if own else 0.0 for own in seen]
        usual = fmean(spreads) or 1.0
        weights = [
            (len(own) * spread + _PRIOR_REPLIES * usual) / (len(own) + _PRIOR_REPLIES)
            for own, spread in zip(seen, spreads, strict=True)
        ]
        return sorted(range(len(rows)), key=lambda place: rng.expovariate(weights[place]))

    def better_replies(
        self, values: Mapping[int, float], count: int, rng: random.Random
    ) -> dict[int, str]:
        """Some rows' best known replies, drawn from those that beat the rows' `values`."""
        seen = [row for row in values if row in self._replies]
        best = {row: max(self._replies[row].items(), key=itemgetter(1)) for row in seen}
        rows = [row for row, (reply, value) in best.items() if reply and value > values[row]]
        rows.sort(key=lambda row: rng.expovariate(best[row][1] - values[row]))
        return {row: best[row][0] for row in rows[:count]}

    def telling_words(self) -> list[str]:
        """Words that a row's better replies have, and that its worse ones and its inputs lack."""
        gains: dict[str, list[float]] = defaultdict(list)
        for row, replies in self._replies.items():
            given = _words(" ".join(self._problem.table[row][n] for n in self._problem.task.inputs))
            usual = fmean(replies.values())
            by_word = defaultdict(list)
            for reply, value in replies.items():
                for word in _words(reply) - given:
                    by_word[word].append(value - usual)
            for word, own in by_word.items():
                gains[word].append(fmean(own))
        evidence = {word: sum(own) / (math.hypot(*own) + 1e-9) for word, own in gains.items()}
        telling = [word for word in evidence if evidence[word] >= _LEAST_EVIDENCE]
        return sorted(telling, key=lambda word: (-evidence[word], word))[:_MOST_WORDS]


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text))
