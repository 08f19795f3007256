"""A run's actors, and the redoing of what a lost one leaves."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import ray

from promptshear.errors import PromptshearError, RunStoppedError
from promptshear.models.base import ModelInfo, Query, TokenCount, Value
from promptshear.models.cluster.joining import join, share_of_each
from promptshear.models.cluster.sharding import shard
from promptshear.models.cluster.worker import Worker


class Pool:
    def __init__(self, size: int, address: str | None) -> None:
        self._size = size
        self._address = address

    @cached_property
    def actors(self) -> list[Any]:
        """Started on first use, and ended by Ray when the pool is dropped."""
        join(self._address)
        share = share_of_each(self._size)
        actor = ray.remote(Worker).options(scheduling_strategy="SPREAD", **share)
        return [actor.remote(share["num_cpus"]) for _ in range(self._size)]

    def answer(
        self, info: ModelInfo, queries: Sequence[Query]
    ) -> tuple[dict[int, Value], dict[int, TokenCount]]:
        values: dict[int, Value] = {}
        counts: dict[int, TokenCount] = {}
        lost = ""
        while left := [place for place in range(len(queries)) if place not in values]:
            if not self.actors:
                raise RunStoppedError(f"Every worker has stopped. The last: {lost}")
            cut = shard([queries[place] for place in left], len(self.actors), not info.masked)
            shards = [[left[index] for index in own] for own in cut]
            calls = [
                (actor, actor.answer.remote(info, [queries[p] for p in places]))
                for actor, places in zip(self.actors, shards, strict=False)
            ]
            for (actor, call), places in zip(calls, shards, strict=True):
                try:
                    delivery = ray.get(call)
                except ray.exceptions.RayTaskError as error:
                    if isinstance(error.cause, PromptshearError):
                        raise error.cause from None
                    raise
                except ray.exceptions.RayError as error:
                    self.actors.remove(actor)
                    lost = str(error).splitlines()[0]
                else:
                    values |= {places[index]: value for index, value in delivery.values.items()}
                    counts |= {places[index]: count for index, count in delivery.counts.items()}
        return values, counts
