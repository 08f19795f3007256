"""JSON in and out of one server: waits out passing faults and names lasting ones."""

import json
import random
import threading
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from itertools import count
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from promptshear.errors import ContextOverflowError, PromptshearError, RunStoppedError
from promptshear.models.server import providers
from promptshear.models.server.keys import Key
from promptshear.models.server.settings import ServerSettings

Json = dict[str, Any]

FIRST_WAIT = 0.5
LONGEST_WAIT = 8.0
OUTAGE_RETRIES = 4
RATE_LIMIT_PATIENCE = 120.0  # Seconds in which no request at all gets through.
REPLY_TIMEOUT = 600.0  # A local server queues what it cannot run at once.
CONNECT_TIMEOUT = 5.0


class RefusedRequestError(RunStoppedError):
    """The server understood the request and will not serve it as written."""

    def __init__(self, message: str, reason: str) -> None:
        super().__init__(message)
        self.reason = reason  # To show beside a row, if it turns out to be the only one refused.


class RefusedMessagesError(RefusedRequestError):
    """The server says that the messages are the cause."""


class ForbiddenError(RefusedRequestError):
    """The cause is the key, unless other requests pass."""


class NeedsRoomError(RefusedRequestError):
    """Reasoning used up the token limit."""


def backoff(attempt: int) -> float:
    return float(min(FIRST_WAIT * 2 ** min(attempt, 10), LONGEST_WAIT) * random.uniform(0.5, 1))


def whole_characters(text: str) -> str:
    """JSON can spell half of a surrogate pair, which can be neither stored nor printed."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


class _PassingError(RunStoppedError):
    """A fault that may be gone at the next try."""


class _RateLimitError(_PassingError):
    def __init__(self, message: str, retry_after: float) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Connection:
    def __init__(self, settings: ServerSettings) -> None:
        import openai

        self.settings = settings
        self._key = Key(settings)
        address = urlsplit(settings.base_url)
        self._base = address._replace(query="").geturl()
        self._last_success = 0.0
        self._client = openai.OpenAI(
            base_url=self._base,
            default_query=dict(parse_qsl(address.query)),
            api_key="unset",  # The real key is added past the SDK, and so past its logs.
            max_retries=0,  # Its waits cannot be interrupted, and it retries an empty quota.
            http_client=openai.DefaultHttpxClient(
                follow_redirects=False,
                trust_env=not settings.is_local,
                event_hooks={"request": [lambda request: self._key.sign(request.headers)]},
            ),
        )

    def complete(self, body: Json, stopping: threading.Event | None = None) -> Json:
        """Post until there is a reply with a choice in it, or until `stopping` is set."""
        path = "/chat/completions" if self.settings.chat else "/completions"
        stopping = stopping or threading.Event()
        started = time.monotonic()
        outages = 0
        for attempt in count():
            wait = backoff(attempt)
            try:
                reply = self._send(self._base + path, body, REPLY_TIMEOUT)
                if status := _inner_status(reply):
                    raise self._failure(status, json.dumps(_inner_error(reply) or reply))
                break
            except _RateLimitError as error:
                wait = max(wait, error.retry_after)
                blocked = time.monotonic() - max(started, self._last_success)
                if blocked + wait > RATE_LIMIT_PATIENCE or stopping.wait(wait):
                    raise
            except _PassingError:
                outages += 1
                if outages > OUTAGE_RETRIES or stopping.wait(wait):
                    raise
        self._last_success = time.monotonic()
        return reply

    def look_up(self, path: str, body: Json | None = None, *, native: bool = False) -> Json:
        """Ask a free route that the server may lack. Native routes lie beside /v1, not under it."""
        base = self._base.removesuffix("/v1") if native else self._base
        try:
            return self._send(base + path, body, CONNECT_TIMEOUT)
        except PromptshearError:
            return {}

    def _send(self, url: str, body: Json | None, seconds: float) -> Json:
        import openai

        options = openai.RequestOptions(timeout=openai.Timeout(seconds, connect=CONNECT_TIMEOUT))
        try:
            if body is None:
                raw = self._client.get(url, cast_to=bytes, options=options)
            else:
                raw = self._client.post(url, cast_to=bytes, body=body, options=options)
        except openai.APIStatusError as error:
            response = error.response
            failure = self._failure(response.status_code, response.text, response.headers)
        except openai.APIConnectionError as error:
            failure = self._unreachable(error.__cause__)
        else:
            text = raw.decode(errors="replace")
            with suppress(ValueError):
                if isinstance(reply := json.loads(self._key.hidden_in_reply(text)), dict):
                    return reply
            failure = self._failure(502, text)
        # Raised out here, so that no traceback shows the SDK's error with a key echoed in it.
        raise failure

    def _unreachable(self, cause: BaseException | None) -> PromptshearError:
        if type(cause).__name__ == "ReadTimeout":  # It may have been billed, so it is not repeated.
            return RunStoppedError(
                f"The server at {self._base} timed out. If it is overloaded, lower --concurrency."
            )
        return _PassingError(
            f"Cannot reach the server at {self._base} ({self._key.hidden_in(str(cause))}). "
            "Check that it is running and that --base-url is right."
        )

    def _failure(self, status: int, body: str, headers: Any = None) -> PromptshearError:
        server = f"The server at {self._base}"
        said = whole_characters(" ".join(self._key.hidden_in(_message(body)).split())[:300])
        refused = f"{server} refused a request (HTTP {status}): {said}", f"HTTP {status}: {said}"
        # First, since a filter may quote the row, and a row may speak of funds or of context.
        if status in (400, 403, 422, 451) and providers.ABOUT_MESSAGES.search(body):
            return RefusedMessagesError(*refused)
        if status == 402 or providers.NO_QUOTA.search(body):
            return RunStoppedError(f"{server} says that the quota is used up. Add credit.")
        if status in (401, 403):  # Its own words are left out: they tend to quote part of the key.
            blame = f"{server} refused the key (HTTP {status}). {self._key.advice}"
            return RunStoppedError(blame) if status == 401 else ForbiddenError(blame, "HTTP 403.")
        if status == 429:
            return _RateLimitError(
                f"{server} keeps answering with a rate limit: {said} Wait, or lower --concurrency.",
                _retry_after(headers or {}),
            )
        if status == 413 or providers.OVERFLOW.search(body):
            return ContextOverflowError(
                f"A prompt and row do not fit in the model's context: {said} "
                "Shorten them, or give the server a longer context."
            )
        if status < 400:
            return RunStoppedError(
                f"{server} answered with a redirect, which is never followed. "
                "If you trust its target, give that as --base-url."
            )
        if status in (408, 409) or status >= 500:
            return _PassingError(f"{server} is failing (HTTP {status}): {said}")
        return (NeedsRoomError if providers.NEEDS_ROOM.search(body) else RefusedRequestError)(
            *refused
        )


def _inner_error(reply: Json) -> Json:
    """OpenRouter answers 200, and gives the provider's error in the body or in the choice."""
    choices = reply.get("choices")
    holders = [reply, *(choices[:1] if isinstance(choices, list) else ())]
    errors = (holder.get("error") for holder in holders if isinstance(holder, dict))
    return next((error for error in errors if isinstance(error, dict)), {})


def _inner_status(reply: Json) -> int | None:
    """The status that a 200 stands for. A reply that broke off was billed, so it is read."""
    code = str(_inner_error(reply).get("code"))
    if code.isdecimal() and 400 <= int(code) < 500:
        return int(code)
    if reply.get("choices"):
        return None
    return 400 if providers.ABOUT_MESSAGES.search(json.dumps(_inner_error(reply))) else 502


def _message(body: str) -> str:
    try:
        found = json.loads(body)
    except ValueError:
        return body
    for field in ("error", "message"):
        if isinstance(found, dict):
            found = found.get(field, found)
    return str(found)


def _retry_after(headers: Any) -> float:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return 0.0
