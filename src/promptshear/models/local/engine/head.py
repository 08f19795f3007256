"""Stand-ins that compute only what is read from the model's last layers."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import cached_property, partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from promptshear.models.local.engine.kernels import can_pack, packed_linear

Layer = Callable[[Tensor], Tensor]
read_positions: ContextVar[Tensor] = ContextVar("read_positions")


class Head(nn.Module):
    """The output layer, at `read_positions` and for chosen vocabulary `columns` (else all).

    It works in float32: in bfloat16, logits near 100 would be rounded to the nearest half. The
    model still applies its own scaling or capping to the result.
    """

    def __init__(self, original: nn.Module) -> None:
        super().__init__()
        # Plain tensors, which casting the model's parameters leaves alone.
        self.weight = original.weight.data
        self.bias = None if original.bias is None else original.bias.data
        self._chosen: tuple[Tensor, Tensor | None] | None = None
        self._rough = False

    def choose(self, columns: Tensor | None, *, rough: bool = False) -> None:
        """`rough` logits are five times as fast, and right to about a sixteenth."""
        self._chosen = None if columns is None else self._in_float32(columns)
        self._rough = rough

    def forward(self, hidden: Tensor) -> Tensor:
        hidden = hidden.flatten(0, -2)[read_positions.get()][None].float()
        if self._chosen:
            return functional.linear(hidden, *self._chosen)
        return self._centred(hidden) if self._rough else self._whole(hidden)

    @cached_property
    def _whole(self) -> Layer:
        return _linear(*self._in_float32(slice(None)))

    @cached_property
    def _centred(self) -> Layer:
        """What all logits have in common stays in float32, and the small rest can be rounded."""
        weight, bias = self._in_float32(slice(None))
        mean = weight.mean(0)
        rest = _linear((weight - mean).bfloat16(), None if bias is None else bias.bfloat16())
        return lambda hidden: rest(hidden.bfloat16()).float().add_((hidden @ mean)[..., None])

    def _in_float32(self, columns: Tensor | slice) -> tuple[Tensor, Tensor | None]:
        bias = None if self.bias is None else self.bias[columns].float()
        return self.weight[columns].float(), bias


def _linear(weight: Tensor, bias: Tensor | None) -> Layer:
    if can_pack(weight.device, weight.dtype):
        return packed_linear(weight, bias).forward
    return partial(functional.linear, weight=weight, bias=bias)


class LastFeedForward(nn.Module):
    """The last layer's feed-forward block, whose output matters only where the head reads."""

    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        self.block = block

    def forward(self, hidden: Tensor) -> Tensor:
        positions = read_positions.get()
        flat = hidden.flatten(0, -2)
        computed = self.block(flat[positions][None])[0]
        return torch.zeros_like(flat).index_put((positions,), computed).view_as(hidden)
