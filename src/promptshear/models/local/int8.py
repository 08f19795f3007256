"""Int8 products, which run twice as fast as bfloat16's and serve to screen candidates."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from torch import Tensor

from promptshear.models.local.forest import Ints, merge
from promptshear.models.local.kernels import PackedLinear
from promptshear.models.local.network import Network

# Any varied text shows which channels run large.
SAMPLE = (
    "Review: The parcel came 3 days late, and nobody answered my e-mails!\nRating: poor\n\n"
    "Question: If a train covers 120 km in 1.5 hours, how fast is it going?\nAnswer: 80 km/h.\n\n"
    '"Markets rose on Tuesday," the agency (AP) said; it was a fine, warm day, and the team won.'
)
_SMOOTHING = 0.6  # The share of a channel's size that moves from the inputs into the weights.
_LEAST_OUTPUTS = 512  # In a narrower layer, rounding the inputs costs what the product saves.
_TOLERANCE = 0.25  # Of the logits' spread.
_LARGEST, _ZERO = 126, 128  # One below int8's largest, since bfloat16 may round up.


class Screen:
    """Int8 twins for a network's linear layers; none if they would stray too far from it."""

    def __init__(self, network: Network, sample: Ints) -> None:
        peaks: dict[PackedLinear, Tensor] = {}

        def note(layer: PackedLinear, inputs: tuple[Tensor]) -> None:
            # A model parks huge values on the first token, which say nothing of the others.
            peaks[layer] = inputs[0].flatten(0, -2)[1:].float().abs().amax(0)

        with ExitStack() as hooks:
            for layer in network.model.base_model.modules():
                if isinstance(layer, PackedLinear) and layer.packed.shape[0] >= _LEAST_OUTPUTS:
                    hooks.enter_context(layer.register_forward_pre_hook(note))
            exact = _centred_logits(network, sample)
        self.twins = {layer: _Twin(layer, own) for layer, own in peaks.items()}
        with self.in_place():
            error = float((_centred_logits(network, sample) - exact).norm() / exact.norm())
        if not error <= _TOLERANCE:
            self.twins = {}

    @contextmanager
    def in_place(self) -> Iterator[None]:
        for layer, twin in self.twins.items():
            layer.stand_in = twin
        try:
            yield
        finally:
            for layer in self.twins:
                layer.stand_in = None


class _Twin:
    """Weights are scaled for each output, after SmoothQuant's evening out (Xiao et al. 2023)."""

    def __init__(self, layer: PackedLinear, peaks: Tensor) -> None:
        weight, self._layer = layer.packed.to_dense().float(), layer
        peaks = peaks.clamp(min=max(float(peaks.median()), 1e-4))
        usual = weight.abs().amax(0).clamp(min=1e-4)
        self._evening = (usual ** (1 - _SMOOTHING) / peaks**_SMOOTHING).bfloat16()
        weight /= self._evening
        scales = weight.abs().amax(1).clamp(min=1e-12) / _LARGEST
        whole = weight.div_(scales[:, None]).round_().to(torch.int8)
        packed = torch.ops.onednn.qlinear_prepack(whole, [384, whole.shape[1]])
        self._weights = (packed, scales, torch.zeros(len(scales), dtype=torch.long))
        self._bias = None if layer.bias is None else layer.bias.float()

    def __call__(self, inputs: Tensor) -> Tensor:
        evened = inputs * self._evening
        # Without its sign bit a float sorts as an integer does, and that is three times as fast.
        sizes = (evened.view(torch.int16) & 0x7FFF).amax(-1, keepdim=True).view(torch.bfloat16)
        steps = sizes.clamp_(min=1e-6) / _LARGEST
        name, variant = self._layer.activation
        if name != "none":
            # A fused activation needs one step for all tokens. Those after a norm are alike.
            step = steps.max()
            return self._product(evened.div_(step), float(step), self._bias, name, variant)
        outputs, bias = self._product(evened.div_(steps), 1.0, None, name, ""), self._layer.bias
        return outputs.mul_(steps) if bias is None else torch.addcmul(bias, outputs, steps)

    def _product(
        self, inputs: Tensor, step: float, bias: Tensor | None, name: str, variant: str
    ) -> Tensor:
        # oneDNN's kernel for signed inputs is thousands of times slower.
        unsigned = inputs.round_().to(torch.int8).view(torch.uint8).bitwise_xor_(_ZERO)
        return torch.ops.onednn.qlinear_pointwise(
            unsigned, step, _ZERO, *self._weights, bias, 1.0, 0, torch.bfloat16, name, [], variant
        )


def _centred_logits(network: Network, sample: Ints) -> Tensor:
    reads, columns = np.arange(len(sample)), np.arange(min(network.vocabulary, 2000))
    logits = torch.cat([own for _, own in network.logits(merge([sample])[0], reads, columns, 1)])
    return logits - logits.mean(-1, keepdim=True)
