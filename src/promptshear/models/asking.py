"""Run a batch, and check what comes back."""

from collections.abc import Generator, Sequence

import numpy as np

from promptshear.errors import RunStoppedError
from promptshear.models.base import Batch, Delivery, Model, Query, Reply, Value


def ask_directly(model: Model, queries: Sequence[Query]) -> list[Value]:
    """Outside a run: no store and no budget."""
    answers = {
        i: value for values, *_ in checked(model.prepare(queries)) for i, value in values.items()
    }
    return [answers[index] for index in range(len(queries))]


def checked(batch: Batch) -> Generator[Delivery, None, None]:
    """Scores as the store will return them, so that a replay sees the very same numbers."""
    for values, usage, counts in batch.run():
        narrowed = {
            i: v if isinstance(v, Reply) else v.astype(np.float32) for i, v in values.items()
        }
        if any(not isinstance(v, Reply) and np.isnan(v).any() for v in narrowed.values()):
            raise RunStoppedError("The model's scores are not numbers. Try --dtype float32.")
        yield Delivery(narrowed, usage, counts)
