"""The most that a batch of requests may cost, without a tokenizer to count with."""

import heapq
import threading
from collections.abc import Sequence
from math import ceil

from promptshear.models.base import Usage
from promptshear.models.server.settings import Dialect, Prices, ServerSettings
from promptshear.models.server.wire import Request, priced

_MESSAGE_TOKENS = 8  # The template around one more message than the probe sent.
_MARGIN = 1.5
_OVERRUN_MARGIN = 2  # Where token limits are ignored, a reply may be this many times the longest.


def worst_case(text: str, overhead: int, max_tokens: int, prices: Prices | None) -> Usage:
    """What one request can cost: no tokenizer makes more than a token of each byte."""
    return _usage(overhead + _MESSAGE_TOKENS + len(text.encode()), max_tokens, prices)


def generous_input(text: str, dialect: Dialect) -> int:
    size = len(text.encode())
    likely = max(size / 3, _MARGIN * dialect.tokens_per_character * len(text))
    return dialect.overhead_tokens + _MESSAGE_TOKENS + min(size, ceil(likely))


def expected_cost(requests: Sequence[Request], prices: Prices | None, dialect: Dialect) -> Usage:
    sized = ((len(r.text), max(r.max_tokens, dialect.overrun)) for r in requests)
    return _total([_usage(dialect.expected_tokens(size), room, prices) for size, room in sized])


class SpendingLimit:
    """A limit that holds because it is enforced.

    Counting every byte as a token would reserve about four times what English costs. So no
    request starts once a generous estimate is spent, and only those that can then still be in
    flight are counted at their worst.
    """

    def __init__(
        self, requests: Sequence[Request], settings: ServerSettings, dialect: Dialect, overrun: int
    ) -> None:
        """`overrun` is the longest reply so far that went past its token limit."""
        prices, self._overrun = settings.prices, overrun
        sized = [(r.text, max(r.max_tokens, _OVERRUN_MARGIN * overrun)) for r in requests]
        self._estimate = _total(
            [_usage(generous_input(text, dialect), room, prices) for text, room in sized]
        )
        worst = [worst_case(text, dialect.overhead_tokens, room, prices) for text, room in sized]
        everything = _total(worst)
        tokens = sum(heapq.nlargest(settings.concurrency, (usage.tokens for usage in worst)))
        usd = sum(heapq.nlargest(settings.concurrency, (usage.usd for usage in worst)))
        self.limit = Usage(
            tokens=min(everything.tokens, self._estimate.tokens + tokens),
            output_tokens=everything.output_tokens,
            calls=everything.calls,
            usd=min(everything.usd, self._estimate.usd + usd),
        )
        self._spent = Usage()
        self._lock = threading.Lock()

    @property
    def is_reached(self) -> bool:
        """Whether the requests that have not started must be priced again."""
        spent = self._spent
        return (
            spent.tokens > self._estimate.tokens
            or spent.usd > self._estimate.usd
            or spent.overrun > _OVERRUN_MARGIN * self._overrun
        )

    def spend(self, usage: Usage) -> None:
        with self._lock:
            self._spent += usage


def _usage(input_tokens: int, output_tokens: int, prices: Prices | None) -> Usage:
    return priced(Usage(input_tokens + output_tokens, output_tokens, calls=1), prices)


def _total(usages: Sequence[Usage]) -> Usage:
    return sum(usages, Usage())
