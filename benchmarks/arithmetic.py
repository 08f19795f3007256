"""What a device can multiply in a second, and what a model asks of it."""

import time
from functools import partial

import torch
import transformers

from promptshear.models.local.engine.kernels import PackedLinear, bfloat16_is_fast, can_pack


def matrix_rate(device):
    """The best FLOP/s of a large product, in the device's fastest precision."""
    dtype = torch.bfloat16 if bfloat16_is_fast(device) else torch.float32
    rows, inner, columns = (1024, 768, 3072) if device.type == "cpu" else (8192, 8192, 8192)
    inputs, weight = (torch.randn(n, inner, device=device).to(dtype) for n in (rows, columns))
    multiply = partial(torch.nn.functional.linear, weight=weight)
    if can_pack(device, dtype):
        multiply = PackedLinear(weight, None)
    seconds = []
    while len(seconds) < 3 or sum(seconds) < 1:
        start = time.perf_counter()
        multiply(inputs)[0, 0].item()  # Waits for the device.
        seconds.append(time.perf_counter() - start)
    return 2 * rows * inner * columns / min(seconds)


def flop_per_token(model):
    """In the layers' linear maps alone; the last feed-forward block runs only where it is read."""
    with torch.device("meta"):
        network = transformers.AutoModel.from_config(transformers.AutoConfig.from_pretrained(model))
    (layers,) = (part for part in network.children() if isinstance(part, torch.nn.ModuleList))

    def weights(module):
        return sum(p.numel() for p in module.parameters() if p.dim() == 2)

    return 2 * (weights(layers) - weights(layers[-1].mlp))
