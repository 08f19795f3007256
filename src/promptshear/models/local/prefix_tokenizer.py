"""Tokenize texts that open alike, without reading their opening again for each."""

from collections.abc import Callable, Sequence

import numpy as np

from promptshear.models.local.engine.prefix_tree import Ints, shared_length
from promptshear.prompts.prefixes import common_prefix

LEAST_CHARACTERS = 400
_OVERLAP_CHARACTERS = 120
_AGREEING_TOKENS = 6


def encode_alike(encode: Callable[[list[str]], list[Ints]], texts: Sequence[str]) -> list[Ints]:
    """The same as `encode(texts)`.

    Each text is read from a little before the opening's end. A cut can change the tokens next
    to it, so the join is made where the first text's two readings agree again.
    """
    cut = len(common_prefix(texts)) - _OVERLAP_CHARACTERS
    if len(texts) < 3 or cut + _OVERLAP_CHARACTERS < LEAST_CHARACTERS:
        return encode(list(texts))
    whole, *tails = encode([texts[0], *(text[cut:] for text in texts)])
    agreed = shared_length(whole[::-1], tails[0][::-1])
    opening, skipped = whole[: len(whole) - agreed], len(tails[0]) - agreed
    if min(shared_length(tails[0], tail) for tail in tails) < skipped + _AGREEING_TOKENS:
        return encode(list(texts))
    return [np.concatenate([opening, tail[skipped:]]) for tail in tails]
