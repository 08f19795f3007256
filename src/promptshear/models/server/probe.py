"""Find out what a server really returns, before a run spends anything on it."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from time import sleep
from typing import Any

from promptshear.errors import ContextOverflowError, UsageError
from promptshear.models.base import Chat, Usage
from promptshear.models.matching import match_label
from promptshear.models.server.connection import (
    OUTAGE_RETRIES,
    Connection,
    ForbiddenError,
    Json,
    RefusedMessagesError,
    RefusedRequestError,
    backoff,
)
from promptshear.models.server.keys import is_openai
from promptshear.models.server.native import declared_context, ollama_context, vllm_tokens
from promptshear.models.server.providers import (
    LEAST_TOKENS,
    LIMIT_FIELDS,
    OPTIONAL_FIELDS,
    REASONING_ROOMS,
    TOP_SIZES,
    thinking_budget,
)
from promptshear.models.server.scores import (
    begins_with_label,
    lists_a_label,
    named_scores,
    share_first_token,
    spelled,
)
from promptshear.models.server.settings import Dialect, ServerSettings
from promptshear.models.server.spending_limit import generous_input, worst_case
from promptshear.models.server.truncation import check_whole
from promptshear.models.server.wire import (
    FILTERED,
    GREETING,
    Request,
    Response,
    Writer,
    chat_text,
    own_token_limit,
    read_response,
)

# Paid calls for a token or so: each limit field, each optional field, the top list, named tokens.
_MOST_TRIALS = len(LIMIT_FIELDS) + len(OPTIONAL_FIELDS) + 2
SAMPLES = 3
_SAMPLE_TOKENS = 128
_LONG_REPLY_TOKENS = 2048
_LONG_PROSE_TOKENS = 512  # Plain text that runs on is more often rambling than reasoning.
_UNSEEN_OVERHEAD = 128  # Allowed for a chat template, until it has been measured.


class _UnusableError(RefusedMessagesError):
    """Every reply to one request was unusable. Another row may do better."""


def probe(
    name: str,
    settings: ServerSettings,
    chats: Sequence[Chat] = (),
    labels: Sequence[str] = (),
    check_cost: Callable[[Usage], None] = lambda _: None,
) -> tuple[Dialect, Usage]:
    """Learn a server's dialect from a few calls, and say what they cost.

    `chats` are the user's prompt with sample rows, of which three that the server takes are used.
    Without `labels` the route is "text". `check_cost` may refuse what the next call would bring
    the total to.
    """
    prober = _Prober(name, settings, check_cost)
    try:
        chats = prober.find_token_limit(chats or [GREETING])
        prober.find_overhead()
        prober.find_optional_fields()
        prober.find_context()
        if labels:
            prober.find_top_size()
        replies = prober.sample(chats, labels)
        if labels:
            prober.choose_route(replies, labels)
    except ForbiddenError, _UnusableError:
        raise
    except RefusedMessagesError as error:
        raise UsageError(
            f"{error} It did so for every row tried, so change the prompt or the request options."
        ) from None
    except RefusedRequestError as error:
        raise UsageError(
            f"{error} Check --model, --base-url (it usually ends in /v1) and any --request-option."
        ) from None
    return prober.dialect, prober.usage


def probe_limit(settings: ServerSettings, chats: Sequence[Chat] = ()) -> Usage:
    """The most that `probe` can cost, on a server that takes small token limits and obeys them."""
    texts = [chat_text(chat) for chat in chats[:SAMPLES] or [GREETING]]
    calls = [
        (text, max(LEAST_TOKENS)) for text in (chat_text(GREETING), *[texts[0]] * _MOST_TRIALS)
    ]
    calls += [(text, _sample_tokens(settings)) for text in texts]
    if own_token_limit(settings) is None:
        calls.append((max(texts, key=lambda text: len(text.encode())), _LONG_REPLY_TOKENS))
    # Options such as tools or a response format are written into the prompt.
    overhead = _UNSEEN_OVERHEAD + len(json.dumps(settings.options))
    return sum((worst_case(text, overhead, room, settings.prices) for text, room in calls), Usage())


def _sample_tokens(settings: ServerSettings) -> int:
    return max(own_token_limit(settings) or _SAMPLE_TOKENS, *LEAST_TOKENS)


def _token_limits(settings: ServerSettings) -> list[int]:
    """Those to try, lowest first."""
    if own := own_token_limit(settings):
        return sorted({*LEAST_TOKENS, own})
    budget = thinking_budget(settings.options)
    return [*LEAST_TOKENS, *(budget + room for room in REASONING_ROOMS)]


def _reply_size(response: Response) -> int:
    return response.output_tokens or len(response.text) // 2


def _is_structured(response: Response) -> bool:
    return response.reasoned or response.text.lstrip().startswith(("{", "[", "<", "```"))


class _Prober:
    def __init__(
        self, name: str, settings: ServerSettings, check_cost: Callable[[Usage], None]
    ) -> None:
        self.name = name
        self.settings = settings
        self.connection = Connection(settings)
        overhead = Dialect.assumed(settings.tool_tokens).overhead_tokens
        self.dialect = Dialect(overhead_tokens=overhead, prices=settings.prices)
        self.usage = Usage()
        self._check_cost = check_cost
        self._chat = GREETING  # One that the server is known to take.
        self._dearest = Usage()

    def find_token_limit(self, chats: Sequence[Chat]) -> Sequence[Chat]:
        """Gives the chats from the first that the server takes."""
        refusals = []
        for first, self._chat in enumerate(chats):
            try:
                self._learn(**self._token_limit())
                return chats[first:]
            except (RefusedRequestError, ContextOverflowError) as refusal:
                refusals.append(refusal)
        raise refusals[0]

    def _token_limit(self) -> Json:
        """The lowest that is accepted, in a field that is obeyed if any is."""
        accepted, refusals = [], []
        for field in LIMIT_FIELDS:
            for least in _token_limits(self.settings):
                change = {"limit_field": field, "least_tokens": least}
                try:
                    response = self._ask(self._writer(**change).request(self._chat, 1, {}))
                except RefusedMessagesError, ForbiddenError:
                    raise
                except RefusedRequestError as refusal:
                    refusals.append(refusal)
                    continue
                if (response.output_tokens or 0) <= least:
                    return change | {"overrun": 0}
                accepted.append(change)
                break
        if not accepted:
            raise refusals[0]
        return accepted[0]

    def find_overhead(self) -> None:
        """Next to no text shows what the server adds. If it is refused, the guess stands."""
        with suppress(RefusedRequestError):
            if tokens := self._ask(self._writer().request(GREETING, 1, {})).input_tokens:
                self._learn(overhead_tokens=tokens)

    def find_optional_fields(self) -> None:
        if not self._accepts(self._writer().request(self._chat, 1, OPTIONAL_FIELDS)):
            refused = [
                field
                for field, value in OPTIONAL_FIELDS.items()
                if not self._accepts(self._writer().request(self._chat, 1, {field: value}))
            ]
            self._learn(refused=tuple(refused))

    def find_context(self) -> None:
        if is_openai(self.settings):
            return
        if context := declared_context(self.connection, self.name):
            self._learn(context=context)
        elif context := ollama_context(self.connection, self.name):
            self._learn(context=context, cuts_silently=True)

    def find_top_size(self) -> None:
        for least in sorted({max(least, self.dialect.least_tokens) for least in LEAST_TOKENS}):
            for size in TOP_SIZES:
                if self._accepts(
                    self._writer(top_size=size, least_tokens=least).scoring(self._chat)
                ):
                    self._learn(top_size=size, least_tokens=least)
                    return

    def sample(self, chats: Sequence[Chat], labels: Sequence[str]) -> list[Response]:
        """Learn how the prompt's tokens are counted, and how its replies run."""
        # Without labels to look for, a reply's start shows all that matters: whether it reasons.
        room = _sample_tokens(self.settings) if labels else max(LEAST_TOKENS)
        taken, responses, refusals = [], [], []
        for chat in chats:
            try:
                response = self._ask(self._writer().scoring(chat, max_tokens=room))
                if is_cut := bool(labels) and self._cut_before_label(response, labels):
                    longer = self._long_room(response)
                    response = self._ask(self._writer().scoring(chat, max_tokens=longer))
            except (RefusedRequestError, ContextOverflowError) as refusal:
                refusals.append(refusal)
                continue
            taken.append(chat)
            responses.append(response)
            if is_cut or len(responses) == SAMPLES:
                break
        if not responses:
            raise refusals[0]
        self._learn_sizes(taken, responses)
        return responses

    def choose_route(self, responses: Sequence[Response], labels: Sequence[str]) -> None:
        begun = [not r.reasoned and begins_with_label(r.text, labels) for r in responses]
        # A reply that rambles until it is cut off names labels only by accident.
        later = [
            _is_structured(r) or (r.finished and match_label(r.text, labels) is not None)
            for r, begins in zip(responses, begun, strict=True)
            if not begins
        ]
        self._learn(begins_with_label=2 * sum(begun) > len(responses))
        if self.dialect.begins_with_label:
            self._learn(reply_tokens=8 + max(len(label.encode()) for label in labels))
        tops = [response.top for response in responses]
        if 2 * sum(later) >= len(responses):
            self._learn(reason="replies do not begin with the label")
        elif all(len(top) < 2 for top in tops):
            self._learn(reason="the server returns no log-probabilities")
        elif named := self._named_tokens(labels):
            self._learn(route="named-tokens", **named)
        elif share_first_token(labels, tops):
            self._learn(reason="some labels begin with the same token")
        else:
            self._learn(route="top-logprobs")

    def _cut_before_label(self, response: Response, labels: Sequence[str]) -> bool:
        """Whether a reply looks like reasoning that needs more room, rather than rambling."""
        if response.finished or own_token_limit(self.settings):
            return False
        near_label = begins_with_label(response.text, labels) or lists_a_label(response.top, labels)
        return _is_structured(response) or (self.settings.chat and not near_label)

    def _long_room(self, response: Response) -> int:
        room = _LONG_REPLY_TOKENS if _is_structured(response) else _LONG_PROSE_TOKENS
        if self.dialect.context is None or response.input_tokens is None:
            return room
        return min(room, self.dialect.context - response.input_tokens)

    def _named_tokens(self, labels: Sequence[str]) -> Json | None:
        """The labels' first tokens, if they differ and the server scores tokens by name."""
        if is_openai(self.settings):
            return None
        tokens: dict[str, list[int]] = {}
        # An edit can change whether a prompt ends in whitespace, and so how labels are spelled.
        for ending in ("",) if self.settings.chat else ("", " "):
            spellings = [spelled(label, ending, self.settings.chat) for label in labels]
            for spelling in spellings:
                tokens[spelling] = vllm_tokens(self.connection, self.name, spelling)
                if not tokens[spelling]:
                    return None
            token_ids = [tokens[spelling][0] for spelling in spellings]
            if len(set(token_ids)) < len(labels):
                return None
        with suppress(RefusedRequestError):
            top = self._ask(self._writer().scoring(self._chat, token_ids)).top
            # A server that ignores the names sends its top list, which may hold them by chance.
            if named_scores(top, token_ids) is not None and len(top) <= len(token_ids) + 1:
                return {
                    "label_tokens": {spelling: ids[0] for spelling, ids in tokens.items()},
                    "whole_labels": all(len(ids) == 1 for ids in tokens.values()),
                }
        return None

    def _learn_sizes(self, chats: Sequence[Chat], responses: Sequence[Response]) -> None:
        characters = sum(len(chat_text(chat)) for chat in chats)
        tokens = sum((r.input_tokens or 0) - self.dialect.overhead_tokens for r in responses)
        if tokens > 0 and characters:
            self._learn(tokens_per_character=tokens / characters)
        longest = max(map(_reply_size, responses))
        if any(response.reasoned for response in responses):
            self._learn(reasoning_tokens=max(REASONING_ROOMS[0], 2 * longest))
        else:
            ended = [_reply_size(response) for response in responses if response.finished]
            self._learn(reply_tokens=max(32, 3 * max(ended, default=0)))

    def _learn(self, **found: Any) -> None:
        self.dialect = self.dialect.model_copy(update=found)

    def _writer(self, **tried: Any) -> Writer:
        return Writer(self.name, self.settings, self.dialect.model_copy(update=tried))

    def _accepts(self, request: Request) -> bool:
        try:
            self._ask(request)
        except RefusedRequestError:
            return False
        return True

    def _ask(self, request: Request) -> Response:
        for attempt in range(1 + OUTAGE_RETRIES):
            sleep(attempt and backoff(attempt - 1))
            if not (response := self._ask_once(request)).fault:
                break
        else:
            raise _UnusableError(response.fault, response.fault)
        if response.filtered:
            raise RefusedMessagesError(f"The server refused a request: {FILTERED}", FILTERED)
        window = self.dialect.context if self.dialect.cuts_silently else None
        check_whole(request, response, self.dialect, window)
        return response

    def _ask_once(self, request: Request) -> Response:
        self._check_cost(self.usage + self._dearest)
        response = read_response(self.connection.complete(request.body))
        guess = generous_input(request.text, self.dialect)
        usage = response.usage(self.settings.prices, guess, request.max_tokens)
        self.usage += replace(usage, unplanned_tokens=0, unplanned_usd=0.0)
        self._dearest = max(self._dearest, usage, key=lambda own: own.tokens)
        self._learn(overrun=max(self.dialect.overrun, usage.overrun))
        return response
