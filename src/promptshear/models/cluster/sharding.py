"""Cut a batch into shards of equal work that keep shared prefixes together."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from promptshear.models.base import Query
from promptshear.prompts.prefixes import common_prefix


def shard(queries: Sequence[Query], count: int, shares_prefixes: bool) -> list[list[int]]:
    """The places of each shard's queries: `count` shards at most, and none empty.

    In sorted order, all queries behind a prefix are neighbours, so each cut repeats one path only.
    """
    texts = [tuple([s.text for message in query.chat for s in message.spans]) for query in queries]
    order = sorted(range(len(texts)), key=texts.__getitem__)
    work = [
        1 + _added(before if shares_prefixes else (), own)
        for before, own in pairwise([(), *(texts[place] for place in order)])
    ]
    middles = np.cumsum(work) - np.divide(work, 2)
    cuts = np.searchsorted(middles, sum(work) * np.arange(1, count) / count)
    return [own.tolist() for own in np.split(np.array(order), cuts) if len(own)]


def _added(before: tuple[str, ...], spans: tuple[str, ...]) -> int:
    """The characters after the prefix that both share."""
    for place, (old, new) in enumerate(zip(before, spans, strict=False)):
        if old != new:
            return sum(map(len, spans[place:])) - len(common_prefix([old, new]))
    return sum(map(len, spans[len(before) :]))
