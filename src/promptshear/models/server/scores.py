"""Label scores from the log-probabilities of a reply's first token."""

import re
from collections.abc import Sequence
from itertools import combinations
from math import exp

import numpy as np

from promptshear.models.base import Floats
from promptshear.models.server.wire import Listed

_LIKELY_TOKEN = re.compile(r"[^\W\d_]{1,4}|.|", re.DOTALL)  # A word's start, a digit or a sign.
_AMBIGUOUS_SHARE = 0.1
_UNLISTED = 5.0  # Taken as the gap to a token that a short list leaves out.
# "The" opens a sentence far more often than it opens "theatre".
_SENTENCE_OPENERS = {"a", "an", "as", "he", "i", "in", "it", "no", "so", "the", "to", "we"}


def spelled(label: str, text: str, chat: bool) -> str:
    """A label as it follows a prompt: after a space, unless a template or whitespace precedes."""
    return label if chat or text[-1:].isspace() else f" {label}"


def named_scores(top: Sequence[Listed], token_ids: Sequence[int]) -> Floats | None:
    """The named tokens' log-probabilities, or None if the server left one out."""
    listed = dict(top)
    names = [f"token_id:{token}" for token in token_ids]
    return np.array([listed[name] for name in names]) if set(names) <= set(listed) else None


def listed_scores(top: Sequence[Listed], labels: Sequence[str]) -> tuple[Floats, bool]:
    """Each label's score with its spellings merged, and whether any label was not listed.

    Such a label takes the lowest listed log-probability, which is the most it can have.
    """
    scores = np.full(len(labels), -np.inf)
    for token, logprob in top:
        if len(begun := labels_begun(token, labels)) == 1:
            scores[begun] = np.logaddexp(scores[begun], logprob)
    missing = np.isinf(scores)
    lowest = min((logprob for _, logprob in top), default=0.0)
    if not missing.all():
        # A label that is itself last in the list must still beat those outside it.
        lowest = min(lowest, scores[~missing].min() - 1e-4)
    scores[missing] = lowest
    return scores, bool(missing.any())


def reply_scores(top: Sequence[Listed], labels: Sequence[str]) -> tuple[float, ...]:
    """Each label's score, and then that of the likeliest token that begins none."""
    scores = listed_scores(top, labels)[0]
    others = (logprob for token, logprob in top if not labels_begun(token, labels))
    return (*scores.tolist(), max(others, default=float(scores.min()) - _UNLISTED))


def begins_with_label(reply: str, labels: Sequence[str]) -> bool:
    start = reply.lstrip(" ").casefold()
    return any(re.match(rf"{re.escape(_plain(label))}(?![^\W_])", start) for label in labels)


def share_first_token(labels: Sequence[str], tops: Sequence[Sequence[Listed]]) -> bool:
    """Whether a first token can leave the label open, by their spelling or by the lists seen."""
    for one, other in combinations(map(_plain, labels), 2):
        if one.startswith(_likely_token(other)) or other.startswith(_likely_token(one)):
            return True
    fits = [(len(labels_begun(token, labels)), exp(p)) for top in tops for token, p in top]
    ambiguous = sum(mass for count, mass in fits if count > 1)
    return ambiguous > _AMBIGUOUS_SHARE * sum(mass for count, mass in fits if count)


def lists_a_label(top: Sequence[Listed], labels: Sequence[str]) -> bool:
    return any(labels_begun(token, labels) for token, _ in top)


def _likely_token(label: str) -> str:
    return _LIKELY_TOKEN.findall(label)[0]


def _plain(text: str) -> str:
    return text.lstrip("\u2581\u0120").strip().casefold()  # Raw vocabularies' marks for a space.


def labels_begun(token: str, labels: Sequence[str]) -> list[int]:
    start = _plain(token)
    return [
        index
        for index, label in enumerate(map(_plain, labels))
        if start
        and label.startswith(start)
        and (start not in _SENTENCE_OPENERS or not label[len(start) : len(start) + 1].isalpha())
    ]
