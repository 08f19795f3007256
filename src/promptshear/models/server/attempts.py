"""One try at one query, and what becomes of it: an answer, a refusal, or another try.

Another try is left to the next batch, so that it is priced before it is sent.
"""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from promptshear.errors import ContextOverflowError, RunStoppedError
from promptshear.models.base import Complete, Delivery, Query, Refusal, TokenCount, Usage, Value
from promptshear.models.matching import without_reasoning
from promptshear.models.server.connection import (
    OUTAGE_RETRIES,
    Connection,
    NeedsRoomError,
    RefusedMessagesError,
    RefusedRequestError,
    backoff,
)
from promptshear.models.server.providers import REASONING_ROOMS
from promptshear.models.server.spending_limit import generous_input
from promptshear.models.server.truncation import check_whole
from promptshear.models.server.wire import (
    FILTERED,
    GREETING,
    Request,
    Response,
    Writer,
    own_token_limit,
    read_response,
)

_CHARACTERS_PER_TOKEN = 4


class OddReplyError(RunStoppedError):
    """A reply that holds no answer, though the next may."""


class Progress(NamedTuple):
    room: int = 0  # Tokens to reason in, once the usual limit has proved too low.
    odd_replies: int = 0
    fault: str = ""  # The last of those replies'.


class Call(NamedTuple):
    query: Query
    progress: Progress
    request: Request
    read: Callable[[Response], tuple[Value, bool]]  # The answer, and whether a label was missing.


@dataclass(frozen=True)
class Attempts:
    connection: Connection
    writer: Writer
    cutting_window: Callable[[], int | None]
    progress: dict[Query, Progress]

    def attempt(self, index: int, call: Call, stopping: threading.Event) -> Iterator[Delivery]:
        """All that was billed is delivered, even if the run then stops."""
        bills: list[Usage] = []

        def send(request: Request) -> Response:
            response = read_response(self.connection.complete(request.body, stopping))
            prices, dialect = self.writer.settings.prices, self.writer.dialect
            guess = generous_input(request.text, dialect)
            bills.append(response.usage(prices, guess, request.max_tokens, dialect.overrun))
            return response

        self.progress.pop(call.query, None)
        if call.progress.odd_replies and stopping.wait(backoff(call.progress.odd_replies - 1)):
            return
        try:
            outcome, missing = self._outcome(call, send)
        except RunStoppedError:
            if bills:
                yield Delivery({}, sum(bills, Usage()))
            raise
        usage = replace(sum(bills, Usage()), missing_labels=int(missing))
        if call.progress != Progress():
            usage = replace(usage, unplanned_tokens=usage.tokens, unplanned_usd=usage.usd)
        if isinstance(outcome, Progress):
            self.progress[call.query] = outcome
            yield Delivery({}, replace(usage, cut_thoughts=int(outcome.room > call.progress.room)))
            return
        count = TokenCount(usage.tokens - usage.output_tokens, usage.output_tokens)
        count = TokenCount(0, 0) if isinstance(outcome, Refusal) else count
        yield Delivery({index: outcome}, usage, {index: count})

    def _outcome(
        self, call: Call, send: Callable[[Request], Response]
    ) -> tuple[Value | Progress, bool]:
        progress = call.progress
        if progress.odd_replies > OUTAGE_RETRIES:
            _read(call, send(self._greeting(call)))  # If this is odd too, the server is at fault.
            return Refusal(f"{progress.odd_replies} tries failed. {progress.fault}"), False
        try:
            response = send(call.request)
        except RefusedMessagesError as error:
            return Refusal(error.reason), False
        except ContextOverflowError as error:
            return Refusal(str(error)), False
        except NeedsRoomError:
            return self._more_room(call) or self._out_of_room(call), False
        except RefusedRequestError as error:
            send(self._greeting(call))  # If this is refused too, the messages are not the cause.
            return Refusal(error.reason), False
        if response.filtered:
            return Refusal(FILTERED), False
        if not response.fault:
            check_whole(call.request, response, self.writer.dialect, self.cutting_window())
        if _is_cut_thought(call, response):
            if more := self._more_room(call):
                return more, False
            if not without_reasoning(response.text).strip():
                return self._out_of_room(call), False
        try:
            return _read(call, response)
        except OddReplyError as error:
            return Progress(progress.room, progress.odd_replies + 1, str(error)), False

    def _greeting(self, call: Call) -> Request:
        """The same request with harmless messages, and without any room that was added."""
        dialect, request = self.writer.dialect, call.request
        plain = self.writer.request(GREETING, 1 if call.progress.room else request.max_tokens, {})
        changed = ("messages", "prompt", dialect.limit_field)
        return plain._replace(
            body=request.body | {k: plain.body[k] for k in changed if k in plain.body}
        )

    def _more_room(self, call: Call) -> Progress | None:
        """The user's own limit is the one in production, so it is never raised."""
        if own_token_limit(self.writer.settings):
            return None
        rooms = (room for room in REASONING_ROOMS if room > call.request.max_tokens)
        dialect, room = self.writer.dialect, next(rooms, 0)
        if dialect.context:
            answer = getattr(call.query.question, "max_tokens", 1)
            room = min(room, dialect.context - generous_input(call.request.text, dialect) - answer)
        is_more = room > max(call.progress.room, dialect.reasoning_tokens)
        return call.progress._replace(room=room) if is_more else None

    def _out_of_room(self, call: Call) -> Refusal:
        advice = " Raise that request option." if own_token_limit(self.writer.settings) else ""
        return Refusal(
            f"reasoning used up the limit of {call.request.max_tokens:,} tokens.{advice}"
        )


def _read(call: Call, response: Response) -> tuple[Value, bool]:
    if response.fault:
        raise OddReplyError(response.fault)
    return call.read(response)


def _is_cut_thought(call: Call, response: Response) -> bool:
    """Whether reasoning, rather than the answer itself, used up the token limit."""
    question = call.query.question
    if response.finished or response.fault:
        return False
    if not isinstance(question, Complete):
        return not (response.text or response.top)
    answer = without_reasoning(response.text)
    is_short = len(answer) < _CHARACTERS_PER_TOKEN * question.max_tokens
    return is_short and (response.reasoned or not response.text)
