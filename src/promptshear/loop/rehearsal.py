"""Give a resumed run the caches that an unbroken one would have.

What a local model has cached changes how its next answers are rounded, and so can change a search.
The caches are therefore emptied at steps that the journal fixes, and a resumed run repeats the
batches since the last such step.
"""

from collections.abc import Mapping, Sequence
from typing import Protocol, runtime_checkable

from promptshear.models.base import Batch, ModelInfo, Query

_MINUTES = 1.5  # Between emptyings.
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
        self._newest: int | None = None
        self._interval = max(_LEAST_TOKENS, round(_MINUTES * (model.info.tokens_per_minute or 0)))
        self._tokens = 0

    def follow(
        self, queries: Mapping[int, Query], tokens: int, is_replayed: bool, keep_caches: bool
    ) -> None:
        """A step's `queries` are keyed by the order in which their answers were stored."""
        if self._newest is None:  # A gap parts an earlier phase's answers from this one's.
            self._newest = max(number - 1 for number in queries if number - 1 not in queries)
        new = [queries[number] for number in sorted(queries) if number > self._newest]
        self._newest = max(self._newest, *queries)
        self._tokens += tokens
        if self._tokens > self._interval and not keep_caches:
            self._tokens = 0
            self._batches.clear()
            self._model.forget()
        elif is_replayed and new:
            self._batches.append(new)

    def catch_up(self) -> None:
        """Call this before the model is asked anything new."""
        while self._batches:
            list(self._model.prepare(self._batches.pop(0)).run())
