"""However a layer's weights are stored, it computes what the stock layer does."""

import pytest
import torch

from promptshear.models.local.engine.kernels import HalfStoredLinear, can_pack, packed_linear

pytestmark = pytest.mark.skipif(
    not can_pack(torch.device("cpu"), torch.float32), reason="No layer is packed on this CPU."
)


@pytest.mark.parametrize(
    ("saved", "scale", "fits"),
    [
        (torch.bfloat16, 0.02, True),
        (torch.float16, 0.02, True),
        (torch.float32, 0.02, False),
        (torch.bfloat16, 1e6, False),
    ],
)
def test_only_weights_that_fit_16_bits_are_stored_in_them(saved, scale, fits):
    torch.manual_seed(0)
    weight, bias = (scale * torch.randn(300, 70)).to(saved).float(), scale * torch.randn(300)
    layer = packed_linear(weight, bias)
    is_avx2 = torch.backends.cpu.get_cpu_capability() == "AVX2"
    assert isinstance(layer, HalfStoredLinear) == (fits and is_avx2)

    layer.activation = ("swish", "")
    inputs = torch.randn(1, 9, 70, requires_grad=True)
    expected = torch.nn.functional.silu(inputs @ weight.T + bias)
    close = {"rtol": 0, "atol": 1e-4 * scale}
    torch.testing.assert_close(layer(inputs.detach()), expected, **close)
    gradients = [torch.autograd.grad(own.sum(), inputs) for own in (layer(inputs), expected)]
    torch.testing.assert_close(*gradients, **close)
