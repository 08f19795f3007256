"""Run a batch, and check what comes back."""

from collections.abc import Generator, Sequence

import numpy as np

from promptshear.errors import RunStoppedError
from promptshear.models.base import Batch, Delivery, Model, Query, Refusal, Reply, Value


class RefusedError(RunStoppedError):
    """Some of these answers are refusals. `loop/refusals.py` scores around them."""

    def __init__(self, reason: str, answers: list[Value]) -> None:
        super().__init__(f"The server refused a request: {reason}")
        self.reason, self.answers = reason, answers


def unrefused(answers: list[Value]) -> list[Value]:
    """So that no task can read a refusal as the model's answer."""
    for answer in answers:
        if isinstance(answer, Refusal):
            raise RefusedError(answer.text, answers)
    return answers


def ask_directly(model: Model, queries: Sequence[Query]) -> list[Value]:
    """Outside a run: no store and no budget."""
    answers: dict[int, Value] = {}
    while waiting := [index for index in range(len(queries)) if index not in answers]:
        for values, *_ in checked(model.prepare([queries[index] for index in waiting])):
            answers.update((waiting[place], value) for place, value in values.items())
    return unrefused([answers[index] for index in range(len(queries))])


def checked(batch: Batch) -> Generator[Delivery]:
    """Scores as the store will return them, so that a replay sees the very same numbers."""
    for values, usage, counts in batch.run():
        narrowed: dict[int, Value] = {
            i: v if isinstance(v, Reply) else v.astype(np.float32) for i, v in values.items()
        }
        if any(not isinstance(v, Reply) and np.isnan(v).any() for v in narrowed.values()):
            raise RunStoppedError("The model's scores are not numbers. Try --dtype float32.")
        yield Delivery(narrowed, usage, counts)
