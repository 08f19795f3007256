"""Give a resumed run the caches that an unbroken one would have.

What a local model has cached changes how its next answers are rounded, and so can change a search.
The caches are therefore emptied at steps that the journal fixes, and a resumed run repeats the
batches since the last such step.
"""

from collections.abc import Mapping, Sequence
from typing import Protocol, runtime_checkable

from promptshear.models.base import Batch, ModelInfo, Query

_MINUTES = 1.5  # Between emptyings. Most final tests fit in that, and so read each row once.
_LEAST_TOKENS = 16_000


@runtime_checkable
class Caching(Protocol):
    @property
    def info(self) -> ModelInfo: ...
    def prepare(self, queries: Sequence[Query]) -> Batch: ...
    def forget(self) -> None: ...


class Rehearsal:
    """Follows one model through the steps of a phase."""

    def __init__(self, model: Caching) -> None:
        model.forget()
        self._model = model
        self._batches: list[list[Query]] = []
        self._newest = 0
        # The first batch cannot be told from an earlier phase's answers, so it is never repeated.
        self._tokens_left = 0

    def follow(self, queries: Mapping[int, Query], tokens: int, is_replayed: bool) -> None:
        """A step's `queries` are keyed by the order in which their answers were stored."""
        new = [queries[number] for number in sorted(queries) if number > self._newest]
        self._newest = max(self._newest, *queries)
        self._tokens_left -= tokens
        if self._tokens_left < 0:
            rate = self._model.info.tokens_per_minute or 0
            self._tokens_left = max(_LEAST_TOKENS, round(_MINUTES * rate))
            self._batches.clear()
            self._model.forget()
        elif is_replayed and new:
            self._batches.append(new)

    def catch_up(self) -> None:
        """Call this before the model is asked anything new."""
        while self._batches:
            list(self._model.prepare(self._batches.pop(0)).run())
