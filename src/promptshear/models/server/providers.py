"""The habits of providers and servers: what they refuse, and the words in which they say so."""

import re
from collections.abc import Mapping
from typing import Any

# What a request may hold. A probe tries each in turn.
LIMIT_FIELDS = ("max_tokens", "max_completion_tokens")  # OpenAI's newer models take the second.
LIMIT_OPTIONS = (*LIMIT_FIELDS, "n_predict")
LEAST_TOKENS = (1, 16)
TOP_SIZES = (20, 5)
OPTIONAL_FIELDS: dict[str, Any] = {"temperature": 0, "seed": 1, "top_k": 40, "stop": ["\n\n"]}
MOST_STOP_STRINGS = 4  # OpenAI's cap. All of them are applied to the reply anyway.
GREETING = "Say OK, as JSON."  # JSON mode refuses messages that lack the word.
REASONING_ROOMS = (1024, 4096, 16384)  # Tokens to think in, each tried when the last is too few.

# What a reply may hold.
PLACEHOLDER_BELOW = -9000.0  # Servers write -9999 or less where they have no log-probability.
FAILED = ("error", "abort")  # The `finish_reason` of OpenRouter, and of vLLM.
FILTERED = ("content_filter", "refusal")

# What an error may say.
NO_QUOTA = re.compile(r"insufficient.(quota|credit|balance|funds)|hard.limit|credit balance", re.I)
OVERFLOW = re.compile(
    r"context.(length|size|window)|maximum model length|(prompt|input) is too long", re.I
)
# OpenAI's reasoning models answer 400 where others end the reply with "length".
NEEDS_ROOM = re.compile(r"could not finish the message", re.I)
ABOUT_MESSAGES = re.compile(
    r"content.(filter|management.policy|policy)"  # Azure.
    r"|requires moderation|flagged_input"  # OpenRouter.
    r"|invalid_prompt|must contain the word .{0,2}json",  # OpenAI.
    re.I,
)

# These rent out machines, so a model's name there says nothing of its price.
SELF_HOSTING = ("modal",)


def thinking_budget(options: Mapping[str, Any]) -> int:
    """Claude refuses a token limit that is not above this request option, at any depth.

    >>> thinking_budget({"thinking": {"type": "enabled", "budget_tokens": 2000}})
    2000
    """
    own = options.get("budget_tokens")
    nested = [thinking_budget(value) for value in options.values() if isinstance(value, Mapping)]
    return max([own if isinstance(own, int) else 0, *nested])
