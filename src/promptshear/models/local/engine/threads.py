"""Run chunks two at a time, each on half of the CPU threads.

Torch threads that split every operation wait for each other thousands of times a second, and
all stall when another program takes one core. Ours meet only once a layer, and overlap Python's
own time.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from threading import Barrier

import torch

THREADS = 2


def thread_count(device: torch.device) -> int:
    return THREADS if device.type == "cpu" and torch.get_num_threads() % THREADS == 0 else 1


def in_threads[Result](work: Iterable[Callable[[], Result]], threads: int) -> Iterator[Result]:
    """Results in order. Work starts in order too, so a piece may wait on an earlier one."""
    if threads == 1:
        yield from (piece() for piece in work)
        return
    pool = _pool(torch.get_num_threads())
    started: deque[Future[Result]] = deque()
    try:
        for piece in work:
            started.append(pool.submit(piece))
            if len(started) > threads:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        for future in reversed(started):
            if not future.cancel():
                future.exception()


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    everyone = Barrier(THREADS)

    def take_share(_thread: int) -> None:
        torch.get_num_threads()  # Makes torch set this thread up now, not later over our choice.
        torch.set_num_threads(max(1, threads // THREADS))
        everyone.wait()

    pool = ThreadPoolExecutor(THREADS, "promptshear-thread")
    list(pool.map(take_share, range(THREADS)))
    torch.set_num_threads(threads)  # Restores the default for threads that start later.
    return pool
