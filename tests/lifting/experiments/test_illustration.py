import pytest
import torch

from nntheory.lifting.experiments.illustration import W_BAR, illustration, root_curve, split_field
from nntheory.lifting.experiments.shared import gradient_norm


@pytest.mark.parametrize(
    ("values", "norm"), [("printed", 0.25), ("swapped", 0.0036), ("solved", 0)]
)
def test_the_narrow_gradient_at_the_left_panel(values, norm):
    example = illustration(-4, values)
    gradient = gradient_norm(example.model, example.x, example.y)
    assert gradient == pytest.approx(norm, rel=0.03, abs=1e-13)


def test_the_field_is_autograds():
    point = illustration(3).at(0.25, W_BAR, 0.5, W_BAR)
    ((point.model(point.x) - point.y) ** 2).sum().backward()
    expected = [point.model[2].weight.grad[0, 0], point.model[0].weight.grad[0, 0] / 0.25]
    field = split_field(point, torch.tensor(0.75, dtype=torch.float64))
    torch.testing.assert_close(field, torch.stack(expected))


def test_the_curve_passes_through_the_middle_root():
    w = torch.tensor(0.1232823319, dtype=torch.float64)
    assert abs(root_curve("solved", w)) < 1e-9
