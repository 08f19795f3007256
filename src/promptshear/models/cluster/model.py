"""A local model whose batches are priced and run by a pool."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from promptshear.models.base import Precision, Query, TokenCount, Usage, Value
from promptshear.models.cluster.pool import Pool
from promptshear.models.cluster.worker import Price
from promptshear.models.local.batch import LocalBatch
from promptshear.models.local.loading import Checkpoint
from promptshear.models.local.model import LocalModel
from promptshear.models.local.tools import Tools

LEAST_QUERIES = 200  # Fewer are tokenized here in less time than a call to the workers takes.


class ClusterModel(LocalModel):
    """A job costs what it would in one process, so the workers change no budget."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        precision: Precision,
        *,
        chat_template: bool,
        pool: Pool,
        tools: Tools = (),
    ) -> None:
        super().__init__(checkpoint, precision, chat_template=chat_template, tools=tools)
        self._pool = pool

    def find_fast_length(self) -> int | None:
        lengths = self._pool.ask_each("find_fast_length", self.info)
        return min((length for length in lengths if length is not None), default=None)

    def find_shares_stems(self) -> bool:
        return all(self._pool.ask_each("find_shares_stems", self.info))

    def prepare(self, queries: Sequence[Query]) -> LocalBatch:
        shards = cache(lambda: self._pool.shards(self.info, queries))
        counts: dict[int, TokenCount] = {}

        def compute() -> list[Value]:
            values: dict[int, Value] = {}
            deliveries = self._pool.map("answer", self.info, shards())
            for (places, _), own in zip(shards(), deliveries, strict=True):
                values |= {places[index]: value for index, value in own.values.items()}
                counts.update((places[index], count) for index, count in own.counts.items())
            return [values[place] for place in range(len(queries))]

        # Planning a run starts no worker, and the plain path's price is no sum of its parts'.
        if (
            len(queries) >= LEAST_QUERIES
            and self._pool.is_started
            and self.info.fast_length is None
        ):
            limit, likely = _as_one_batch(self._pool.map("price", self.info, shards()))
        else:
            batch = super().prepare(queries)
            limit, likely = batch.limit, batch.likely_output
        return LocalBatch(limit, compute, lambda: [counts[p] for p in sorted(counts)], likely)


def _as_one_batch(prices: Sequence[Price]) -> tuple[Usage, int]:
    """The limit and the likely output, where a prefix that several shards hold counts once."""
    fingerprints = np.sort(np.concatenate([price.fingerprints for price in prices]))
    repeated = int(np.sum(fingerprints[1:] == fingerprints[:-1]))
    limit = sum((price.limit for price in prices), Usage(tokens=-repeated))
    return limit, sum(price.likely_output for price in prices)
