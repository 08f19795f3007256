"""Cut a batch into shards of equal work that keep shared prefixes together."""

from collections.abc import Sequence

import numpy as np

from promptshear.models.base import Query
from promptshear.models.local.engine.prefix_tree import shared_length


def shard(queries: Sequence[Query], count: int, shares_prefixes: bool) -> list[list[int]]:
    """The places of each shard's queries: `count` shards at most, and none empty.

    In sorted order, all queries behind a prefix are neighbours, so each cut repeats one path only.
    """
    texts = ["\n".join(message.text for message in query.chat) for query in queries]
    order = sorted(range(len(texts)), key=texts.__getitem__)
    work, previous = [], np.empty(0, np.uint8)
    for place in order:
        text = np.frombuffer(texts[place].encode(errors="surrogatepass"), np.uint8)
        work.append(1 + len(text) - shares_prefixes * shared_length(previous, text))
        previous = text
    middles = np.cumsum(work) - np.divide(work, 2)
    cuts = np.searchsorted(middles, sum(work) * np.arange(1, count) / count)
    return [own.tolist() for own in np.split(np.array(order), cuts) if len(own)]
