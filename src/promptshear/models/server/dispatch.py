"""Run requests side by side, and lose nothing that was paid for when they have to stop."""

import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from queue import Empty, SimpleQueue

from promptshear.models.base import Delivery

GRACE_SECONDS = 3.0  # How long a stopping job waits for the replies in flight.
_POLL_SECONDS = 0.1

Ask = Callable[[int, threading.Event], Iterable[Delivery]]


def dispatch(ask: Ask, order: Sequence[int], concurrency: int) -> Generator[Delivery]:
    """Yield what `ask` yields for each index, as it arrives; then raise the first failure."""
    waiting = deque(order)
    arrived: SimpleQueue[Delivery | None] = SimpleQueue()  # None: a worker has ended.
    failures: list[BaseException] = []
    stopping = threading.Event()

    def stop(cause: BaseException) -> None:
        failures.append(cause)
        stopping.set()

    def work() -> None:
        try:
            for index in _drained(waiting):
                if stopping.is_set():
                    break
                for delivery in ask(index, stopping):
                    arrived.put(delivery)
        except BaseException as error:
            stop(error)
        finally:
            arrived.put(None)

    working = min(concurrency, len(order))
    deadline = None
    try:
        with _deferred_interrupt(stop):
            # Not an executor, whose threads would hold up the exit until a hung request ended.
            for _ in range(working):
                threading.Thread(target=work, daemon=True).start()
            while working:
                if failures and deadline is None:
                    deadline = time.monotonic() + GRACE_SECONDS
                try:
                    delivery = arrived.get(timeout=_POLL_SECONDS)
                except Empty:
                    if deadline is not None and time.monotonic() > deadline:
                        break
                    continue
                if delivery is None:
                    working -= 1
                else:
                    yield delivery
    finally:
        stopping.set()
    if failures:
        raise failures[0]


def _drained(waiting: deque[int]) -> Iterator[int]:
    while True:
        try:
            yield waiting.popleft()
        except IndexError:
            return


@contextmanager
def _deferred_interrupt(stop: Callable[[BaseException], None]) -> Iterator[None]:
    """Turn the first Ctrl-C into an orderly stop, even while the caller stores an answer."""
    usual = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(usual):
        yield
        return

    def defer(number: int, _: object) -> None:
        signal.signal(signal.SIGINT, usual)
        try:
            usual(number, None)
        except BaseException as interrupt:
            stop(interrupt)

    signal.signal(signal.SIGINT, defer)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
