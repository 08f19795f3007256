"""What runs in each actor."""

import pickle
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
import torch
from numpy.typing import NDArray

from promptshear.errors import UsageError
from promptshear.models.base import Delivery, ModelInfo, Precision, Query, Usage
from promptshear.models.cluster.packing import unpack
from promptshear.models.local.loading import Checkpoint
from promptshear.models.local.model import LocalModel


class Price(NamedTuple):
    limit: Usage
    likely_output: int
    fingerprints: NDArray[np.uint64]  # Of the tokens that another shard may hold too.


class Worker:
    """Holds one copy of a model, in the precision last asked for."""

    def __init__(self, threads: int) -> None:
        torch.set_num_threads(threads)
        self._model: LocalModel | None = None

    def work(self, method: str, info: ModelInfo, packed: bytes) -> bytes:
        """Pickled whole, since Ray would send each small array as a buffer of its own."""
        return pickle.dumps(getattr(self, method)(info, unpack(packed)))

    def price(self, info: ModelInfo, queries: Sequence[Query]) -> Price:
        """On the fast path."""
        batch, fingerprints = self._opened(info).prepare(queries), np.empty(0, np.uint64)
        if batch.merged:
            tree, paths = batch.merged
            fingerprints = tree.fingerprints(paths)
        return Price(batch.limit, batch.likely_output, fingerprints)

    def answer(self, info: ModelInfo, queries: Sequence[Query]) -> Delivery:
        model = self._opened(info)
        model.forget()  # Which worker gets a batch must not change its answers.
        [delivery] = model.prepare(queries).run()
        return delivery

    def find_fast_length(self, info: ModelInfo) -> int | None:
        return self._opened(info).find_fast_length()

    def find_shares_stems(self, info: ModelInfo) -> bool:
        return self._opened(info).find_shares_stems()

    def _opened(self, info: ModelInfo) -> LocalModel:
        if self._model is None or self._model.info.identity != info.identity:
            precision = cast(Precision, info.precision)
            self._model = LocalModel(
                Checkpoint.find(info.name), precision, chat_template=info.chat, tools=info.tools
            )
        if self._model.info.identity != info.identity:
            raise UsageError(
                f"A worker has another version of {info.name}. Give every node the same files."
            )
        return self._model
