"""Label scores from the log-probabilities of a reply's first token."""

import re
from collections.abc import Sequence
from itertools import combinations
from math import exp

import numpy as np

from promptshear.models.base import Floats
from promptshear.models.server.first_tokens import labels_begun, plain_token, top_list_scores
from promptshear.models.server.first_tokens import spelled as spelled
from promptshear.models.server.wire import Listed

_LIKELY_TOKEN = re.compile(r"[^\W\d_]{1,4}|.|", re.DOTALL)  # A word's start, a digit or a sign.
_AMBIGUOUS_SHARE = 0.1
_UNLISTED = 5.0  # Taken as the gap to a token that a short list leaves out.


def named_scores(top: Sequence[Listed], token_ids: Sequence[int]) -> Floats | None:
    """The named tokens' log-probabilities, or None if the server left one out."""
    listed = dict(top)
    names = [f"token_id:{token}" for token in token_ids]
    return np.array([listed[name] for name in names]) if set(names) <= set(listed) else None


def listed_scores(top: Sequence[Listed], labels: Sequence[str]) -> tuple[Floats, bool]:
    scores, missing = top_list_scores(top, labels)
    return np.array(scores), missing


def reply_scores(top: Sequence[Listed], labels: Sequence[str]) -> tuple[float, ...]:
    """Each label's score, and then that of the likeliest token that begins none."""
    scores = listed_scores(top, labels)[0]
    others = (logprob for token, logprob in top if not labels_begun(token, labels))
    return (*scores.tolist(), max(others, default=float(scores.min()) - _UNLISTED))


def begins_with_label(reply: str, labels: Sequence[str]) -> bool:
    start = reply.lstrip(" ").casefold()
    return any(re.match(rf"{re.escape(plain_token(label))}(?![^\W_])", start) for label in labels)


def share_first_token(labels: Sequence[str], tops: Sequence[Sequence[Listed]]) -> bool:
    """Whether a first token can leave the label open, by their spelling or by the lists seen."""
    for one, other in combinations(map(plain_token, labels), 2):
        if one.startswith(_likely_token(other)) or other.startswith(_likely_token(one)):
            return True
    fits = [(len(labels_begun(token, labels)), exp(p)) for top in tops for token, p in top]
    ambiguous = sum(mass for count, mass in fits if count > 1)
    return ambiguous > _AMBIGUOUS_SHARE * sum(mass for count, mass in fits if count)


def lists_a_label(top: Sequence[Listed], labels: Sequence[str]) -> bool:
    return any(labels_begun(token, labels) for token, _ in top)


def _likely_token(label: str) -> str:
    return _LIKELY_TOKEN.findall(label)[0]
