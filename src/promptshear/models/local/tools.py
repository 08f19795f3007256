"""Give a local model tools, through its chat template."""

import hashlib
import json
from collections.abc import Callable, Sequence
from typing import Any

from promptshear.errors import UsageError
from promptshear.models.base import Chat, Message
from promptshear.prompts.template import Span

Tools = Sequence[dict[str, Any]]


def tools_identity(tools: Tools, model: str, render: Callable[[Chat], str]) -> str:
    """What the tools add to the model's identity, once its template is known to show them."""
    if not tools:
        return ""
    shown = render((Message("user", (Span(""),)),))
    if any(tool["function"]["name"] not in shown for tool in tools):
        raise UsageError(
            f"{model} would not see the tools: its chat template ignores them, or it runs without "
            "one. Choose a model that calls tools, or leave out --tools."
        )
    return f" tools={hashlib.sha256(json.dumps(tools).encode()).hexdigest()[:16]}"
