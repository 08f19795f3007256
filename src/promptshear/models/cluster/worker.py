"""What runs in each actor."""

from collections.abc import Sequence
from typing import cast

import torch

from promptshear.errors import UsageError
from promptshear.models.base import Delivery, ModelInfo, Precision, Query
from promptshear.models.local.loading import Checkpoint
from promptshear.models.local.model import LocalModel


class Worker:
    """Holds one copy of a model, in the precision last asked for."""

    def __init__(self, threads: int) -> None:
        torch.set_num_threads(threads)
        self._model: LocalModel | None = None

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
