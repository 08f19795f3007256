"""Faster CPU stand-ins for a model's layers. The network checks the result against the original."""

import ctypes
import platform
import re
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.pytorch_utils import Conv1D

# Each activation as oneDNN names it, and as torch computes it where a gradient is needed.
_ACTIVATIONS = {
    ("gelu", "tanh"): lambda x: functional.gelu(x, approximate="tanh"),
    ("gelu", "none"): functional.gelu,
    ("swish", ""): functional.silu,
    ("relu", ""): functional.relu,
}
_IDENTITY = ("none", "")
# The names that feed-forward blocks give to a projection and the activation straight after it.
_ACTIVATED = [
    ("c_fc", "act"),
    ("gate_proj", "act_fn"),
    ("dense", "intermediate_act_fn"),
    ("dense_h_to_4h", "act"),
    ("fc1", "activation_fn"),
]
_TYPICAL_TOKENS = 512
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
        self.packed = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _TYPICAL_TOKENS)
        self.bias = bias
        self.activation = _IDENTITY

    def forward(self, inputs: Tensor) -> Tensor:
        if not inputs.requires_grad:
            return self.multiply(inputs, self.activation)
        outputs = _Differentiable.apply(inputs, self)
        return outputs if self.activation == _IDENTITY else _ACTIVATIONS[self.activation](outputs)

    def multiply(self, inputs: Tensor, activation: tuple[str, str]) -> Tensor:
        name, variant = activation
        return torch.ops.mkldnn._linear_pointwise(inputs, self.packed, self.bias, name, [], variant)


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, layer: PackedLinear) -> Tensor:
        context.layer = layer
        return layer.multiply(inputs, _IDENTITY)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        # Unpacking for a moment spares a second copy of every weight.
        return gradient @ context.layer.packed.to_dense(), None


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
    for parent in list(body.modules()):
        for name, layer in list(parent.named_children()):
            if type(layer) is nn.Linear:
                setattr(parent, name, PackedLinear(layer.weight, layer.bias))
                layer.weight = None
            elif type(layer) is Conv1D:
                setattr(parent, name, PackedLinear(layer.weight.T, layer.bias))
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
