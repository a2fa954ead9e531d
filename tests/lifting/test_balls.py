from fractions import Fraction

import pytest
import torch
from flint import arb, ctx

from nntheory.core.activations import activation_module
from nntheory.lifting._balls import Polynomial, balls, derivatives, enclosure, precisions

NAMES = ["tanh", "sigmoid", "silu", "gelu", "softplus", "relu", "leaky_relu", "identity"]


@pytest.mark.parametrize(
    "sigma", [*map(activation_module, NAMES), Polynomial(1, -2, 0, 3)], ids=str
)
def test_derivatives_agree_with_autograd(sigma):
    z = torch.tensor([-2.5, -0.3, 0.4, 3.0], dtype=torch.float64, requires_grad=True)
    with ctx.workprec(128):
        table = derivatives(sigma, balls(z), 2)
    expected = sigma(z)
    for row in table:
        torch.testing.assert_close(torch.tensor(row.astype(float)), expected, atol=1e-13, rtol=0)
        (expected,) = torch.autograd.grad((expected + 0 * z**4).sum(), z, create_graph=True)


def test_an_enclosure_rounds_outwards():
    with ctx.workprec(200):
        third = enclosure(arb(1) / 3)
    assert Fraction(third.low) < Fraction(1, 3) < Fraction(third.high)


def test_precision_doubles_up_to_the_cap():
    assert precisions(300) == [64, 128, 256, 300]
    assert precisions(64) == [64]
    with pytest.raises(ValueError, match="max_bits"):
        precisions(10)
