"""Run chunks two at a time, each on half of the CPU threads.

Threads that split every operation wait for each other thousands of times a second, and all stall
when another program takes one core. Lanes meet only once a layer, and overlap Python's own time.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from threading import Barrier
from typing import TypeVar

import torch

Result = TypeVar("Result")
LANES = 2


def lane_count(device: torch.device) -> int:
    return LANES if device.type == "cpu" and torch.get_num_threads() % LANES == 0 else 1


def in_lanes(work: Iterable[Callable[[], Result]], lanes: int) -> Iterator[Result]:
    """Results in order. Work starts in order too, so a piece may wait on an earlier one."""
    if lanes == 1:
        yield from (piece() for piece in work)
        return
    pool = _pool(torch.get_num_threads())
    started: deque[Future[Result]] = deque()
    try:
        for piece in work:
            started.append(pool.submit(piece))
            if len(started) > lanes:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        for future in reversed(started):
            if not future.cancel():
                future.exception()


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    everyone = Barrier(LANES)

    def take_share(_lane: int) -> None:
        torch.get_num_threads()  # Makes torch set this thread up now, not later over our choice.
        torch.set_num_threads(max(1, threads // LANES))
        everyone.wait()

    pool = ThreadPoolExecutor(LANES, "promptshear-lane")
    list(pool.map(take_share, range(LANES)))
    torch.set_num_threads(threads)  # Restores the default for threads that start later.
    return pool
