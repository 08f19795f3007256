"""Which label a reply's first token begins. Exports copy this file, so it needs no package."""

import math
from collections.abc import Sequence

# "The" opens a sentence far more often than it opens "theatre".
_SENTENCE_OPENERS = {"a", "an", "as", "he", "i", "in", "it", "no", "so", "the", "to", "we"}


def spelled(label: str, text: str, chat: bool) -> str:
    """A label as it follows a prompt: after a space, unless a template or whitespace precedes."""
    return label if chat or text[-1:].isspace() else f" {label}"


def plain_token(text: str) -> str:
    return text.lstrip("\u2581\u0120").strip().casefold()  # Raw vocabularies' marks for a space.


def labels_begun(token: str, labels: Sequence[str]) -> list[int]:
    start = plain_token(token)
    return [
        index
        for index, label in enumerate(map(plain_token, labels))
        if start
        and label.startswith(start)
        and (start not in _SENTENCE_OPENERS or not label[len(start) : len(start) + 1].isalpha())
    ]


def top_list_scores(
    top: Sequence[tuple[str, float]], labels: Sequence[str]
) -> tuple[list[float], bool]:
    """Each label's score with its spellings merged, and whether any label was not listed.

    Such a label takes the lowest listed log-probability, which is the most it can have.
    """
    found: dict[int, float] = {}
    for token, logprob in top:
        if len(begun := labels_begun(token, labels)) == 1:
            low, high = sorted([found.get(begun[0], -math.inf), logprob])
            found[begun[0]] = high + math.log1p(math.exp(low - high))
    # A label that is itself last in the list must still beat those outside it.
    lowest = min([*(p for _, p in top), *(p - 1e-4 for p in found.values())], default=0.0)
    return [found.get(index, lowest) for index in range(len(labels))], len(found) < len(labels)
