import pytest
import torch
from torch import nn

from nntheory import kgi


@pytest.mark.parametrize(
    ("layer", "fan_in"), [(nn.Linear(4, 4000), 4), (nn.Conv2d(4, 4000, 3, groups=2), 18)]
)
def test_weights_and_biases_are_uniform_with_variance_one_over_fan_in(layer, fan_in):
    kgi.baseline_(layer, generator=torch.Generator().manual_seed(0))
    for values in layer.parameters():
        assert values.square().mean().item() == pytest.approx(1 / fan_in, rel=0.05)
        assert values.abs().max().item() == pytest.approx((3 / fan_in) ** 0.5, rel=0.01)
