"""The bodies of requests and replies, in each server's dialect."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from promptshear.models.base import Chat, Complete, Message, Usage
from promptshear.models.matching import tool_call_line, without_reasoning
from promptshear.models.server import providers
from promptshear.models.server.connection import Json, whole_characters
from promptshear.models.server.settings import Dialect, Prices, ServerSettings
from promptshear.prompts.template import Span

GREETING: Chat = (Message("user", (Span(providers.GREETING),)),)
FILTERED = "a content filter withheld the reply."


class Request(NamedTuple):
    body: Json
    text: str  # Everything that the model reads, without the server's template.
    max_tokens: int


class Listed(NamedTuple):
    token: str
    logprob: float


@dataclass(frozen=True)
class Response:
    text: str = ""
    finished: bool = True
    reasoned: bool = False
    top: Sequence[Listed] = ()  # The likeliest first tokens.
    input_tokens: int | None = None  # None where the server does not say.
    output_tokens: int | None = None
    cached_tokens: int = 0
    filtered: bool = False
    fault: str = ""  # Why it is no reply at all. It may be gone at the next try.

    def usage(self, prices: Prices | None, input_guess: int, limit: int, planned: int = 0) -> Usage:
        """`planned` is the output that was allowed for, if more than the token `limit`."""
        output = limit if self.output_tokens is None else self.output_tokens
        tokens = (self.input_tokens or input_guess) + output
        overrun = output if output > limit + 1 else 0  # Some count an end token besides.
        excess = max(0, overrun - max(limit, planned))
        usage = Usage(
            tokens,
            output,
            self.cached_tokens,
            calls=1,
            overrun=overrun,
            unplanned_tokens=excess,
            unplanned_usd=priced(Usage(excess, excess), prices).usd,
        )
        return priced(usage, prices)


def priced(usage: Usage, prices: Prices | None) -> Usage:
    return replace(usage, usd=prices.cost(usage)) if prices else usage


def chat_text(chat: Chat) -> str:
    return "\n\n".join(message.text for message in chat)


def own_token_limit(settings: ServerSettings) -> int | None:
    """The limit on replies among the user's request options."""
    limits = [settings.options.get(name) for name in providers.LIMIT_OPTIONS]
    return max((limit for limit in limits if isinstance(limit, int) and limit > 0), default=None)


@dataclass(frozen=True)
class Writer:
    name: str
    settings: ServerSettings
    dialect: Dialect

    def completion(self, chat: Chat, question: Complete) -> Request:
        fields: Json = {"temperature": question.temperature}
        if question.temperature > 0:
            fields["seed"] = question.seed % 2**31
            if question.top_k is not None:
                fields["top_k"] = question.top_k
        # A stop string would also end the reasoning that comes before the answer.
        if question.stop and not self.dialect.reasoning_tokens:
            fields["stop"] = list(question.stop[: providers.MOST_STOP_STRINGS])
        room = question.max_tokens + self.dialect.reasoning_tokens
        return self.request(chat, own_token_limit(self.settings) or room, fields, question.prefill)

    def scoring(self, chat: Chat, token_ids: Sequence[int] = (), max_tokens: int = 1) -> Request:
        """Ask for the named tokens' log-probabilities or, with none named, the likeliest's."""
        request = self.with_top_list(self.request(chat, max_tokens, {"temperature": 0}))
        if token_ids:
            request.body.update(logprob_token_ids=list(token_ids), return_tokens_as_token_ids=True)
        return request

    def with_top_list(self, request: Request) -> Request:
        size = self.dialect.top_size
        fields = (
            {"logprobs": True, "top_logprobs": size} if self.settings.chat else {"logprobs": size}
        )
        return request._replace(body=request.body | fields) if size else request

    def request(self, chat: Chat, max_tokens: int, fields: Json, prefill: str = "") -> Request:
        text = chat_text(chat)
        if self.settings.chat:
            content: Json = {"messages": [message.as_json() for message in chat]}
        else:
            text += prefill
            content = {"prompt": text}
        max_tokens = max(max_tokens, self.dialect.least_tokens)
        body = {
            "model": self.name,
            **content,
            **{name: value for name, value in fields.items() if name not in self.dialect.refused},
            **{k: v for k, v in self.settings.options.items() if k not in providers.LIMIT_OPTIONS},
            self.dialect.limit_field: max_tokens,
        }
        return Request(body, text, max_tokens)


def read_response(reply: Json) -> Response:
    try:
        return _read(reply)
    except AttributeError, LookupError, TypeError, ValueError:
        return Response(fault="The server's reply is not in OpenAI's format. Check --base-url.")


def _read(reply: Json) -> Response:
    choice = reply["choices"][0]
    ending = str(choice.get("finish_reason")).partition(":")[0]
    failed = ending in providers.FAILED or bool(choice.get("error"))
    # A reply that was filtered, broken or all reasoning may come with no message.
    if "message" in choice or "text" in choice or ending in ("stop", "None"):
        message = choice["message"] or {} if "message" in choice else {"content": choice["text"]}
    else:
        message = {}
    text = message.get("content") or message.get("refusal") or ""
    if isinstance(text, list):
        text = "".join(part.get("text", "") for part in text)
    if calls := [call["function"] for call in message.get("tool_calls") or ()]:
        text = "\n".join(tool_call_line(call["name"], call.get("arguments")) for call in calls)
    usage = reply.get("usage") or {}
    cached = int((usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0)
    input_tokens = int(usage.get("prompt_tokens") or 0)
    shown = int(usage.get("completion_tokens") or 0)
    # Gemini counts its reasoning only in the total.
    output_tokens = max(shown, int(usage.get("total_tokens") or 0) - input_tokens)
    return Response(
        text=whole_characters(text),
        finished=ending != "length",
        reasoned=bool(
            message.get("reasoning_content")
            or message.get("reasoning")
            or (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
            or (input_tokens and output_tokens > shown)
            or without_reasoning(text) != text
        ),
        top=_first_tokens(choice.get("logprobs") or {}),
        input_tokens=input_tokens or None,
        output_tokens=output_tokens if input_tokens else None,
        cached_tokens=min(cached, input_tokens),
        filtered=ending in providers.FILTERED,
        fault="The server failed in the middle of a reply. See its log." if failed else "",
    )


def _first_tokens(logprobs: Json) -> list[Listed]:
    if positions := logprobs.get("content"):  # Chat's shape, which llama.cpp uses everywhere.
        pairs = [(e["token"], e["logprob"]) for e in positions[0].get("top_logprobs") or []]
    else:
        pairs = list(((logprobs.get("top_logprobs") or [{}])[0] or {}).items())
    return [
        Listed(str(token), float(logprob))
        for token, logprob in pairs
        if logprob is not None and logprob > providers.PLACEHOLDER_BELOW
    ]
