"""An attention function, registered with `transformers`, that follows our plans.

The model sees a chunk as one long sequence. Its attention layers call the active plan, which
alone knows which tokens may see each other.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol

import torch
from torch import Tensor
from transformers import AttentionInterface

NAME = "promptshear"


class UnsupportedAttentionError(Exception):
    """The model's attention does something that no plan reproduces."""


class Plan(Protocol):
    def attend(
        self,
        layer: int,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        scale: float | None,
        window: int | None,
    ) -> Tensor:
        """Tensors are (tokens, heads, width), and so is the result."""


class Pass:
    """One forward pass, and what its attention layers were asked for."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.windows: list[int | None] = []


_active: ContextVar[Pass] = ContextVar("pass")


@contextmanager
def following(plan: Plan) -> Iterator[Pass]:
    token = _active.set(current := Pass(plan))
    try:
        yield current
    finally:
        _active.reset(token)


def _attention(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    scaling: float | None = None,
    sliding_window: int | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    extras = [attention_mask, *(options.get(n) for n in ("softcap", "s_aux", "position_bias"))]
    if any(extra is not None for extra in extras):
        raise UnsupportedAttentionError
    current = _active.get()
    layer = len(current.windows)
    current.windows.append(sliding_window)
    query, key, value = (tensor[0].transpose(0, 1) for tensor in (query, key, value))
    return current.plan.attend(layer, query, key, value, scaling, sliding_window)[None], None


AttentionInterface.register(NAME, _attention)
