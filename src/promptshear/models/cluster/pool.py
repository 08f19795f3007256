"""A run's actors, and the redoing of what a lost one leaves."""

import logging
import pickle
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import ray

from promptshear.errors import PromptshearError, RunStoppedError
from promptshear.messages import counted
from promptshear.models.base import ModelInfo, Query
from promptshear.models.cluster.joining import join, share_of_each
from promptshear.models.cluster.packing import pack
from promptshear.models.cluster.sharding import shard
from promptshear.models.cluster.worker import Worker

QUIET_SECONDS = 30
MOST_WAIT_SECONDS = 900  # An autoscaler takes minutes to start a node.


class Shard(NamedTuple):
    places: list[int]  # In the batch.
    queries: bytes


class Pool:
    def __init__(self, size: int, address: str | None) -> None:
        self._size = size
        self._address = address
        self._last_loss = ""

    @cached_property
    def actors(self) -> list[Any]:
        """Started on first use, and ended by Ray when the pool is dropped."""
        join(self._address)
        if not ray.cluster_resources().get("CPU"):
            # Scaled to zero. The first node shows whether the workers will have GPUs.
            _wait_for([ray.remote(num_cpus=1)(lambda: None).remote()], "a node")
        share = share_of_each(self._size, may_grow=self._address is not None)
        actor = ray.remote(Worker).options(scheduling_strategy="SPREAD", **share)
        actors = [actor.remote(share["num_cpus"]) for _ in range(self._size)]
        try:
            _wait_for([a.__ray_ready__.remote() for a in actors], counted(self._size, "worker"))
        except BaseException:  # A kept traceback would keep their places in the cluster.
            for own in actors:
                ray.kill(own)
            raise
        return actors

    def ask_each(self, method: str, info: ModelInfo) -> list[Any]:
        while True:
            calls = [getattr(actor, method).remote(info) for actor in self._living()]
            if found := dict(self._results(calls)):
                return list(found.values())

    @property
    def is_started(self) -> bool:
        return "actors" in vars(self)

    def shards(self, info: ModelInfo, queries: Sequence[Query]) -> list[Shard]:
        """At most one for each worker."""
        cut = shard(queries, len(self._living()), info.shares_prefixes)
        return [Shard(places, pack(queries[place] for place in places)) for places in cut]

    def map(self, method: str, info: ModelInfo, shards: Sequence[Shard]) -> list[Any]:
        """A worker's result for each shard."""
        results: dict[int, Any] = {}
        while left := [number for number in range(len(shards)) if number not in results]:
            calls = [
                actor.work.remote(method, info, shards[number].queries)
                for actor, number in zip(self._living(), left, strict=False)
            ]
            results |= {left[place]: pickle.loads(result) for place, result in self._results(calls)}
        return [results[number] for number in range(len(shards))]

    def _living(self) -> list[Any]:
        if not self.actors:
            raise RunStoppedError(f"Every worker has stopped. The last: {self._last_loss}")
        return self.actors

    def _results(self, calls: Sequence[Any]) -> Iterator[tuple[int, Any]]:
        """Of one call to each actor in turn, numbered. A lost actor gives none, and is dropped."""
        for number, (actor, call) in enumerate(zip(list(self.actors), calls, strict=False)):
            try:
                yield number, ray.get(call)
            except ray.exceptions.RayTaskError as error:
                if isinstance(error.cause, PromptshearError):
                    raise error.cause from None
                raise
            except ray.exceptions.RayError as error:
                self.actors.remove(actor)
                self._last_loss = str(error).splitlines()[0]


def _wait_for(calls: list[Any], what: str) -> None:
    """Ray holds work back, in silence and for ever, until the cluster has room for it."""
    advice = "`ray status` shows whether the cluster is busy or growing. If not, lower --workers."
    for _ in range(round(MOST_WAIT_SECONDS / QUIET_SECONDS)):
        if not ray.wait(calls, num_returns=len(calls), timeout=QUIET_SECONDS)[1]:
            return
        logging.getLogger(__name__).warning("Waiting for Ray to start %s. %s", what, advice)
    raise RunStoppedError(
        f"Ray did not start {what} in {MOST_WAIT_SECONDS / 60:.0f} minutes. {advice}"
    )
