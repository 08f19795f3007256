"""Faster CPU stand-ins for a model's layers. The network checks the result against the original."""

import ctypes
import platform
import re
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.pytorch_utils import Conv1D

from promptshear.models.local.engine.threads import in_threads, thread_count

_IDENTITY = ("none", "")
# Each activation as oneDNN names it, and as torch computes it.
_ACTIVATIONS = {
    _IDENTITY: lambda x: x,
    ("gelu", "tanh"): lambda x: functional.gelu(x, approximate="tanh"),
    ("gelu", "none"): functional.gelu,
    ("swish", ""): functional.silu,
    ("relu", ""): functional.relu,
}
# The names that feed-forward blocks give to a projection and the activation straight after it.
_ACTIVATED = [
    ("c_fc", "act"),
    ("gate_proj", "act_fn"),
    ("dense", "intermediate_act_fn"),
    ("dense_h_to_4h", "act"),
    ("fc1", "activation_fn"),
]
_TYPICAL_TOKENS = 512
_BITS_BEYOND_HALF, _LARGEST_HALF = 2**13 - 1, torch.finfo(torch.float16).max
# glibc's M_TRIM_THRESHOLD, M_TOP_PAD and M_MMAP_THRESHOLD, in bytes.
_MALLOC_SETTINGS = {-1: 2**28, -2: 2**26, -3: 2**25}


def bfloat16_is_fast(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())


def can_pack(device: torch.device, dtype: torch.dtype) -> bool:
    return (
        device.type == "cpu"
        and torch.backends.mkldnn.is_available()
        and torch.backends.cpu.get_cpu_capability().startswith("AVX")
        and (dtype == torch.float32 or bfloat16_is_fast(device))
    )


def keep_freed_memory() -> None:
    """By default glibc hands each layer's scratch space back, and the next must fault it in."""
    if platform.libc_ver()[0] == "glibc":
        for setting, size in _MALLOC_SETTINGS.items():
            ctypes.CDLL(None).mallopt(setting, size)


class PackedLinear(nn.Module):
    """A linear layer whose weights are laid out once for oneDNN, with its activation fused."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.bias = bias
        self.activation = _IDENTITY
        self.packed = self._pack(weight.contiguous())

    def forward(self, inputs: Tensor) -> Tensor:
        if not inputs.requires_grad:
            return self.multiply(inputs, self.activation)
        return _ACTIVATIONS[self.activation](_Differentiable.apply(inputs, self))

    def multiply(self, inputs: Tensor, activation: tuple[str, str]) -> Tensor:
        name, variant = activation
        return torch.ops.mkldnn._linear_pointwise(inputs, self.packed, self.bias, name, [], variant)

    def unpacked(self) -> Tensor:
        return self.packed.to_dense()  # Only for a moment, which spares a copy of every weight.

    def _pack(self, weight: Tensor) -> Any:
        return torch.ops.mkldnn._reorder_linear_weight(weight, _TYPICAL_TOKENS)


class HalfStoredLinear(PackedLinear):
    """FBGEMM keeps the weights in 16 bits and computes in float32, so it reads half the memory."""

    def multiply(self, inputs: Tensor, activation: tuple[str, str]) -> Tensor:
        outputs = torch.ops.quantized.linear_dynamic_fp16(inputs, self.packed)
        return _ACTIVATIONS[activation](outputs)

    def unpacked(self) -> Tensor:
        return self._halves.float()

    @cached_property
    def _halves(self) -> Tensor:
        """Kept once a gradient is needed, since unpacking is slow."""
        return torch.ops.quantized.linear_unpack_fp16(self.packed)[0].half()

    def _pack(self, weight: Tensor) -> Any:
        return torch.ops.quantized.linear_prepack_fp16(weight, self.bias)


def packed_linear(weight: Tensor, bias: Tensor | None) -> PackedLinear:
    return (HalfStoredLinear if _suits_half_storage(weight) else PackedLinear)(weight, bias)


def _suits_half_storage(weight: Tensor) -> bool:
    """Weights that were saved in 16 bits do. Those under 2**-14 may move by 2**-25 at most."""
    return (
        weight.dtype == torch.float32
        and torch.backends.cpu.get_cpu_capability() == "AVX2"  # Where it is known to be faster.
        and torch.backends.quantized.engine in ("x86", "fbgemm")
        and hasattr(torch.ops.quantized, "linear_prepack_fp16")
        and not any(
            (rows.view(torch.int32) & _BITS_BEYOND_HALF).any() or rows.abs().max() > _LARGEST_HALF
            for rows in weight.split(256)
        )
    )


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, layer: PackedLinear) -> Tensor:
        context.layer = layer
        return layer.multiply(inputs, _IDENTITY)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient @ context.layer.unpacked(), None


class RootMeanSquareNorm(nn.Module):
    """Three passes over the activations, where the usual spelling makes seven."""

    def __init__(self, weight: Tensor, epsilon: float) -> None:
        super().__init__()
        self.weight = weight
        self.epsilon = epsilon

    def forward(self, inputs: Tensor) -> Tensor:
        wide = inputs.float()
        squares = torch.linalg.vector_norm(wide, dim=-1, keepdim=True).square()
        scale = torch.rsqrt(squares / inputs.shape[-1] + self.epsilon)
        return (wide * scale).to(inputs.dtype) * self.weight


def speed_up(body: nn.Module) -> None:
    """Swap layers in place."""
    parents = [module for module in body.modules() if list(module.children())]
    swaps = (partial(_swap_children, parent) for parent in parents)
    list(in_threads(swaps, thread_count(torch.device("cpu"))))


def _swap_children(parent: nn.Module) -> None:
    for name, layer in list(parent.named_children()):
        if type(layer) in (nn.Linear, Conv1D):
            weight = layer.weight.T if type(layer) is Conv1D else layer.weight
            setattr(parent, name, packed_linear(weight, layer.bias))
            layer.weight = None
        elif norm := _lighter_norm(layer):
            setattr(parent, name, norm)
    for projection, activation in _ACTIVATED:
        _fuse(parent, projection, activation)


def _fuse(block: nn.Module, projection_name: str, activation_name: str) -> None:
    projection = getattr(block, projection_name, None)
    activation = getattr(block, activation_name, None)
    if not isinstance(projection, PackedLinear) or not isinstance(activation, nn.Module):
        return
    sample = torch.linspace(-6, 6, 97)
    for name, function in _ACTIVATIONS.items():
        if torch.allclose(activation(sample), function(sample), atol=1e-5):
            projection.activation = name
            setattr(block, activation_name, nn.Identity())
            return


def _lighter_norm(layer: nn.Module) -> nn.Module | None:
    if not re.fullmatch(
        r"(Llama|Mistral|Qwen[23]|SmolLM3|Granite\w*)RMSNorm", type(layer).__name__
    ):
        return None
    return RootMeanSquareNorm(layer.weight, layer.variance_epsilon)
