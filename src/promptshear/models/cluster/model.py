"""A local model whose jobs are priced here and run by a pool."""

from collections.abc import Sequence
from dataclasses import replace

from promptshear.models.base import Precision, Query, TokenCount, Value
from promptshear.models.cluster.pool import Pool
from promptshear.models.local.batch import LocalBatch
from promptshear.models.local.loading import Checkpoint
from promptshear.models.local.model import LocalModel
from promptshear.models.local.tools import Tools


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
        counts: list[TokenCount] = []

        def compute() -> list[Value]:
            values, own = self._pool.answer(self.info, queries)
            counts[:] = [own[place] for place in sorted(own)]
            return [values[place] for place in range(len(queries))]

        return replace(super().prepare(queries), compute=compute, counts=lambda: counts)
