"""Fit a stock model with lighter layers, in place. The network checks the result."""

import copy
from typing import Any

import torch
from torch import nn

from promptshear.models.local.engine import kernels
from promptshear.models.local.engine.head import Head, LastFeedForward

_FINAL_NORMS = ("ln_f", "norm", "final_layer_norm", "final_layernorm")


def adapt(model: Any, dtype: torch.dtype, device: torch.device) -> Head:
    original = model.get_output_embeddings()
    name = next(name for name, module in model.named_modules() if module is original)
    model.set_submodule(name, head := Head(original))
    _narrow(model, dtype)
    if kernels.can_pack(device, dtype):
        kernels.speed_up(model.base_model)
    _thin_last_layer(model.base_model)
    return head


def _narrow(model: Any, dtype: torch.dtype) -> None:
    """Cast to the working precision, but for the last norm, whose rounding biases labels."""
    body = model.base_model
    norms = {name: copy.deepcopy(m) for name, m in body.named_children() if name in _FINAL_NORMS}
    if model.dtype != dtype:
        for parameter in model.parameters():  # Buffers, such as RoPE's, stay wide.
            parameter.data = parameter.data.to(dtype)
    for name, norm in norms.items():
        norm.float().register_forward_pre_hook(lambda _, inputs: inputs[0].float())
        setattr(body, name, norm)


def _thin_last_layer(body: nn.Module) -> None:
    stacks = [module for module in body.children() if isinstance(module, nn.ModuleList)]
    for name, block in list(stacks[0][-1].named_children()) if len(stacks) == 1 else ():
        if name in ("mlp", "shared_mlp") and type(block).__name__.endswith("MLP"):
            setattr(stacks[0][-1], name, LastFeedForward(block))
