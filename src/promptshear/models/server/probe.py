"""Find out what a server really returns, before a run spends anything on it."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from promptshear.errors import UsageError
from promptshear.models.base import Chat, Message, Usage
from promptshear.models.matching import match_label
from promptshear.models.server.connection import Connection, Json, RefusedRequestError
from promptshear.models.server.keys import is_openai
from promptshear.models.server.native import declared_context, ollama_context, vllm_tokens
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
    Request,
    Response,
    Writer,
    chat_text,
    own_token_limit,
    read_response,
)
from promptshear.prompts.template import Span

_GREETING: Chat = (Message("user", (Span("Say OK."),)),)
_OPTIONAL_FIELDS: Json = {"temperature": 0, "seed": 1, "top_k": 40, "stop": ["\n\n"]}
_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens")
_LEAST_TOKENS = (1, 16)
_TOP_SIZES = (20, 5)
# Paid greetings: each limit field, each optional field, the top list and the named tokens.
_MOST_GREETINGS = len(_LIMIT_FIELDS) + len(_OPTIONAL_FIELDS) + 2
_SAMPLES = 3
_SAMPLE_TOKENS = 128
_LONG_REPLY_TOKENS = 2048
_LONG_PROSE_TOKENS = 512  # Plain text that runs on is more often rambling than reasoning.
_LEAST_REASONING_TOKENS = 1024
_UNSEEN_OVERHEAD = 128  # Allowed for a chat template, until it has been measured.


def probe(
    name: str, settings: ServerSettings, chats: Sequence[Chat] = (), labels: Sequence[str] = ()
) -> tuple[Dialect, Usage]:
    """Learn a server's dialect from a few calls, and say what they cost.

    `chats` are the user's prompt with sample rows; the first three are sent. Without `labels`
    the route is "text".
    """
    prober = _Prober(name, settings)
    try:
        prober.greet()
        prober.find_optional_fields()
        prober.find_context()
        if labels:
            prober.find_top_size()
        replies = prober.sample(chats[:_SAMPLES] or [_GREETING], labels)
        if labels:
            prober.choose_route(replies, labels)
    except RefusedRequestError as error:
        raise UsageError(
            f"{error} Check --model, --base-url (it usually ends in /v1) and any --request-option."
        ) from None
    return prober.dialect, prober.usage


def probe_limit(settings: ServerSettings, chats: Sequence[Chat] = ()) -> Usage:
    """The most that `probe` can cost."""
    texts = [chat_text(chat) for chat in chats[:_SAMPLES] or [_GREETING]]
    calls = [(chat_text(_GREETING), max(_LEAST_TOKENS))] * _MOST_GREETINGS
    calls += [(text, _sample_tokens(settings)) for text in texts]
    if own_token_limit(settings) is None:
        calls.append((max(texts, key=lambda text: len(text.encode())), _LONG_REPLY_TOKENS))
    # Options such as a response format are written into the prompt.
    overhead = _UNSEEN_OVERHEAD + len(json.dumps(settings.options))
    return sum((worst_case(text, overhead, room, settings.prices) for text, room in calls), Usage())


def _sample_tokens(settings: ServerSettings) -> int:
    return max(own_token_limit(settings) or _SAMPLE_TOKENS, *_LEAST_TOKENS)


def _reply_size(response: Response) -> int:
    return response.output_tokens or len(response.text) // 2


def _is_structured(response: Response) -> bool:
    return response.reasoned or response.text.lstrip().startswith(("{", "[", "<", "```"))


class _Prober:
    def __init__(self, name: str, settings: ServerSettings) -> None:
        self.name = name
        self.settings = settings
        self.connection = Connection(settings)
        self.dialect = Dialect()
        self.usage = Usage()

    def greet(self) -> None:
        """Find a token limit that is accepted and, if possible, obeyed."""
        accepted: list[tuple[Json, Response]] = []
        refusals = []
        for field in _LIMIT_FIELDS:
            for least in _LEAST_TOKENS:
                change = {"limit_field": field, "least_tokens": least}
                try:
                    response = self._ask(self._writer(**change).request(_GREETING, 1, {}))
                except RefusedRequestError as refusal:
                    refusals.append(refusal)
                    continue
                if (response.output_tokens or 0) <= least:
                    return self._adopt_greeting(change, response)
                accepted.append((change, response))
                break
        if not accepted:
            raise refusals[0]
        return self._adopt_greeting(*accepted[0])

    def find_optional_fields(self) -> None:
        if not self._accepts(self._writer().request(_GREETING, 1, _OPTIONAL_FIELDS)):
            refused = [
                field
                for field, value in _OPTIONAL_FIELDS.items()
                if not self._accepts(self._writer().request(_GREETING, 1, {field: value}))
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
        for least in [least for least in _LEAST_TOKENS if least >= self.dialect.least_tokens]:
            for size in _TOP_SIZES:
                if self._accepts(
                    self._writer(top_size=size, least_tokens=least).scoring(_GREETING)
                ):
                    self._learn(top_size=size, least_tokens=least)
                    return

    def sample(self, chats: Sequence[Chat], labels: Sequence[str]) -> list[Response]:
        """Send the user's own prompt, and learn how its tokens are counted and its replies run."""
        # Without labels to look for, a reply's start shows all that matters: whether it reasons.
        room = _sample_tokens(self.settings) if labels else max(_LEAST_TOKENS)
        responses = []
        for chat in chats:
            responses.append(self._ask(self._writer().scoring(chat, max_tokens=room)))
            if labels and self._cut_before_label(responses[-1], labels):
                request = self._writer().scoring(chat, max_tokens=self._long_room(responses[-1]))
                responses[-1] = self._ask(request)
                break
        self._learn_sizes(chats, responses)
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
            top = self._ask(self._writer().scoring(_GREETING, token_ids)).top
            # A server that ignores the names sends its top list, which may hold them by chance.
            if named_scores(top, token_ids) is not None and len(top) <= len(token_ids) + 1:
                return {
                    "label_tokens": {spelling: ids[0] for spelling, ids in tokens.items()},
                    "whole_labels": all(len(ids) == 1 for ids in tokens.values()),
                }
        return None

    def _adopt_greeting(self, change: Json, response: Response) -> None:
        self._learn(**change)
        if response.input_tokens:
            self._learn(overhead_tokens=response.input_tokens)

    def _learn_sizes(self, chats: Sequence[Chat], responses: Sequence[Response]) -> None:
        characters = sum(len(chat_text(chat)) for chat in chats[: len(responses)])
        tokens = sum((r.input_tokens or 0) - self.dialect.overhead_tokens for r in responses)
        if tokens > 0 and characters:
            self._learn(tokens_per_character=tokens / characters)
        longest = max(map(_reply_size, responses))
        if any(response.reasoned for response in responses):
            self._learn(reasoning_tokens=max(_LEAST_REASONING_TOKENS, 2 * longest))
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
        response = read_response(self.connection.complete(request.body))
        guess = generous_input(request.text, self.dialect)
        self.usage += response.usage(self.settings.prices, guess, request.max_tokens)
        window = self.dialect.context if self.dialect.cuts_silently else None
        check_whole(request, response, self.dialect, window)
        return response
