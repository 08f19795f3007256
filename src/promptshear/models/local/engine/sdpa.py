"""Attention's arithmetic, on tensors of (batch, heads, tokens, width)."""

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention

# Sums of weights in this range leave room for the values that they multiply.
_SAFE_TOTALS = (2.0**-90, 2.0**100)


def mix(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float | None
) -> Tensor:
    """Returns (all tokens, heads, width). A narrow `mask` is added to the last keys' scores."""
    scale = scale or query.shape[-1] ** -0.5
    if mask is not None and mask.requires_grad:
        way = _by_softmax  # CUDA's fused backward pass fails when only the mask needs a gradient.
    elif query.device.type != "cpu" or query.dtype != torch.bfloat16:
        way = _fused
    else:
        # Torch's fused kernel does not use oneDNN's bfloat16 products, and is half as fast.
        way = _without_maximum if torch.is_inference_mode_enabled() else _by_softmax
    grouped = query.unflatten(1, (key.shape[1], -1))
    mixed = way(grouped, key, value, None if mask is None else mask[:, None], scale)
    return mixed.flatten(1, 2).transpose(1, 2).flatten(0, 1)


def _fused(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float) -> Tensor:
    """Heads that share keys go in as one longer head, which every masked CUDA kernel takes."""
    if mask is not None:
        mask = pad(mask, (key.shape[2] - mask.shape[-1], 0))
        mask = mask.expand(-1, -1, *query.shape[2:4], -1).flatten(2, 3)
    mixed = scaled_dot_product_attention(query.flatten(2, 3), key, value, mask, scale=scale)
    return mixed.unflatten(2, query.shape[2:4])


def _by_softmax(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float
) -> Tensor:
    weights = _scores(query, key, mask, scale).softmax(-1)
    return (weights.flatten(2, 3) @ value).unflatten(2, query.shape[2:4])


def _without_maximum(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float
) -> Tensor:
    """Most of a softmax's time goes on guarding against overflow, which few heads come near."""
    weights = _scores(query, key, mask, scale).exp_()
    totals = weights.sum(-1, keepdim=True)
    mixed = (weights.flatten(2, 3) @ value).unflatten(2, query.shape[2:4]).div_(totals)
    unsafe = totals.clamp(*_SAFE_TOTALS) != totals
    if unsafe.any():
        heads = unsafe.transpose(0, 1).flatten(1).any(1).nonzero()[:, 0]
        own = [tensor.index_select(1, heads) for tensor in (query, key, value)]
        mixed.index_copy_(1, heads, _by_softmax(own[0], own[1], own[2], mask, scale))
    return mixed


def _scores(query: Tensor, key: Tensor, mask: Tensor | None, scale: float) -> Tensor:
    """Queries are (batch, key heads, queries to a key head, tokens, width)."""
    scores = (query * scale).flatten(2, 3) @ key.contiguous().mT
    scores = scores.unflatten(2, query.shape[2:4])
    if mask is not None:
        scores[..., -mask.shape[-1] :].add_(mask)
    return scores
