import math

import pytest
import torch


@pytest.fixture
def pair():
    """Two inputs with C₀(x, x) = 1 and C₀(x, x′) = 1/2."""
    return torch.tensor([[math.sqrt(2), 0], [math.sqrt(0.5), math.sqrt(1.5)]], dtype=torch.float64)


@pytest.fixture
def x():
    return torch.randn(5, 3, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
