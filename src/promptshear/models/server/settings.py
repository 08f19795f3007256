"""What the user says about a server, and what a probe finds out about it."""

import ipaddress
import json
import re
from typing import TYPE_CHECKING, Literal, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import BaseModel, ConfigDict, Field, JsonValue, field_validator, model_validator

if TYPE_CHECKING:
    from promptshear.models.base import Usage

Route = Literal["named-tokens", "top-logprobs", "text"]

_USE_KEY_VARIABLE = "Put the key in an environment variable and name that with --api-key-env."
_KEY_OPTION = re.compile(r"(x[-_])?api[-_]?key|authorization|password|access[-_]token", re.I)
_RESERVED_OPTIONS = {"model", "messages", "prompt", "stream", "n", "best_of", "echo"}


class _Record(BaseModel):
    # A rejected value may hold a key, so errors do not repeat it.
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


class Prices(_Record):
    """USD per million tokens. Prompts shorter than `cache_threshold` tokens get no discount."""

    input: float = Field(ge=0, allow_inf_nan=False)
    output: float = Field(ge=0, allow_inf_nan=False)
    cached_input: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    cache_threshold: int = Field(default=1024, ge=0)

    def cost(self, usage: Usage) -> float:
        fresh = usage.tokens - usage.output_tokens - usage.cached_tokens
        return self._usd(fresh, usage.cached_tokens, usage.output_tokens)

    def per_thousand_calls(
        self, prompt_tokens: float, row_tokens: float, output_tokens: float
    ) -> tuple[float, float]:
        """The cost of 1,000 calls without the provider's cache, and with the prompt in it.

        >>> Prices(input=1, output=4, cached_input=0.1).per_thousand_calls(2000, 96, 1)
        (2.1, 0.3)
        """
        cached = prompt_tokens if prompt_tokens >= self.cache_threshold else 0
        whole = prompt_tokens + row_tokens
        return (
            self._usd(1000 * whole, 0, 1000 * output_tokens),
            self._usd(1000 * (whole - cached), 1000 * cached, 1000 * output_tokens),
        )

    def _usd(self, fresh: float, cached: float, output: float) -> float:
        cached_price = self.input if self.cached_input is None else self.cached_input
        return (fresh * self.input + cached * cached_price + output * self.output) / 1e6


class ServerSettings(_Record):
    """Safe to store and to print: an address or option that holds a key is refused."""

    base_url: str
    api_key_env: str | None = None
    chat: bool = True  # False uses /completions.
    options: dict[str, JsonValue] = {}  # The user's own, sent with every request.
    prices: Prices | None = None
    concurrency: int = Field(default=32, ge=1, le=512)

    @property
    def host(self) -> str:
        return urlsplit(self.base_url).hostname or ""

    @property
    def is_local(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    @property
    def tool_tokens(self) -> int:
        """About what the tools add to each request."""
        tools = self.options.get("tools")
        return len(json.dumps(tools, ensure_ascii=False).encode()) // 3 if tools else 0

    @field_validator("base_url")
    @classmethod
    def _check_address(cls, url: str) -> str:
        try:
            parts = urlsplit(url.strip())
            well_formed = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            well_formed = False
        if not well_formed:
            raise ValueError("--base-url must look like http://localhost:8000/v1.")
        parameters = {name for name, _ in parse_qsl(parts.query, keep_blank_values=True)}
        if "@" in parts.netloc or parameters - {"api-version"}:
            raise ValueError(
                "--base-url is saved with the run, so it may hold no password or query string. "
                + _USE_KEY_VARIABLE
            )
        return parts._replace(path=parts.path.rstrip("/"), fragment="").geturl()

    @field_validator("api_key_env")
    @classmethod
    def _check_variable_name(cls, name: str | None) -> str | None:
        if name is not None and not name.isidentifier():
            raise ValueError(f"--api-key-env takes a name, not the key. {_USE_KEY_VARIABLE}")
        return name

    @model_validator(mode="after")
    def _check_tools(self) -> Self:
        if self.options.get("tools") and not self.chat:
            raise ValueError("Tools need the chat endpoint. Drop --no-chat-template or --tools.")
        return self

    @field_validator("options")
    @classmethod
    def _check_options(cls, options: dict[str, JsonValue]) -> dict[str, JsonValue]:
        for name in options:
            if _KEY_OPTION.fullmatch(name):
                raise ValueError(f"Request options are saved with the run. {_USE_KEY_VARIABLE}")
            if name in _RESERVED_OPTIONS:
                raise ValueError(f"promptshear decides {name!r} itself. Drop that request option.")
        return options


class Dialect(_Record):
    """What a probe found. A run records it once, so that all its scores mean the same."""

    route: Route = "text"
    reason: str = ""  # Why labels are read from the text, for the user.
    limit_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    refused: tuple[str, ...] = ()  # Optional request fields that the server rejects.
    top_size: int = 0
    label_tokens: dict[str, int] = {}  # Each label's first token, on the named-tokens route.
    whole_labels: bool = False  # Each of those tokens is the whole label.
    least_tokens: int = 1  # The lowest token limit that the server takes.
    reply_tokens: int = 16  # Room for a reply that holds a label, on the text route.
    reasoning_tokens: int = 0  # Added to every token limit, for a model that reasons first.
    begins_with_label: bool = True
    context: int | None = None
    cuts_silently: bool = False  # It shortens a prompt that is too long, where others refuse.
    tokens_per_character: float = 0.25
    overhead_tokens: int = 8  # What the server adds to each request: its chat template, and tools.
    overrun: int = 0  # The longest reply that went past its token limit.
    prices: Prices | None = None  # As the run began, since a price list changes.

    @classmethod
    def assumed(cls, tool_tokens: int = 0) -> Self:
        """A typical server, for a dry run that calls nothing."""
        return cls(route="top-logprobs", top_size=20, overhead_tokens=8 + tool_tokens)

    def expected_tokens(self, characters: int) -> int:
        """An estimate, not a bound, of what a request of this size counts as input."""
        return self.overhead_tokens + round(characters * self.tokens_per_character)
