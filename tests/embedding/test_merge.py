import pytest
import torch
from torch import nn

from nntheory.core.networks import mlp
from nntheory.embedding import merge, split


def test_merge_undoes_split(case):
    wide = split(case.model, case.layer, 0, [2 / 7, 3 / 7, 6 / 7], example_input=case.x).model
    result = merge(wide, case.layer, example_input=case.x)
    assert result.groups[0] == (0, 1, 2)
    assert max(result.error, result.distance) < 1e-12
    assert repr(result.model) == repr(case.model)
    torch.testing.assert_close(
        result.model.state_dict(), case.model.state_dict(), atol=1e-12, rtol=0
    )


def two_layers(incoming, outgoing):
    model = mlp([2, len(incoming), 1], "leaky_relu", seed=0, bias=False)
    model[0].weight.data = torch.tensor(incoming, dtype=torch.float64)
    model[2].weight.data = torch.tensor([outgoing], dtype=torch.float64)
    return model


def test_any_outgoing_weights_scattered_groups_and_zero_units():
    model = two_layers([[0, 0], [1, 2], [-1, -2], [3, 6], [0, 0], [0, 1]], [9, 1, 2, -5, 7, 3])
    x = torch.randn(50, 2).double()
    result = merge(model, "0", example_input=x[:1])
    assert result.groups == ((0, 1, 3, 4), (2,), (5,))
    torch.testing.assert_close(result.model(x), model(x), atol=1e-12, rtol=0)
    assert result.distance > 0.1


def test_tolerance_decides_and_the_error_is_reported():
    model, x = two_layers([[1, 0], [1, 0.01]], [1, 2]), torch.randn(50, 2).double()
    assert merge(model, "0", example_input=x, tolerance=0.009).groups == ((0,), (1,))
    result = merge(model, "0", example_input=x, tolerance=0.011)
    error = (result.model(x) - model(x)).abs().max() / model(x).abs().max()
    assert result.groups == ((0, 1),)
    assert result.error == pytest.approx(error.item()) and result.error > 1e-4


def test_a_different_bias_keeps_units_apart():
    model = mlp([1, 2, 1], seed=0)
    model[0].weight.data.fill_(1)
    assert merge(model, "0", example_input=torch.ones(1, 1)).groups == ((0,), (1,))


def test_float32_and_a_zero_coefficient():
    model, x = mlp([20, 40, 2], seed=0, dtype=torch.float32), torch.randn(5, 20)
    wide = split(model, "0", range(40), [0.6, 0, 0.8], example_input=x).model
    torch.testing.assert_close(
        merge(wide, "0", example_input=x).model.state_dict(), model.state_dict()
    )


def test_fresh_batch_norm_does_not_make_units_alike():
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.ReLU(), nn.Linear(4, 1))
    assert len(merge(model, "0", example_input=torch.randn(5, 3)).groups) == 4


@pytest.mark.parametrize(
    ("activation", "layer", "tolerance", "message"),
    [("tanh", "0", None, "tanh"), ("relu", "2", None, "output"), ("relu", "0", -1, "tolerance")],
)
def test_refusals(activation, layer, tolerance, message):
    model = mlp([2, 3, 1], activation, seed=0)
    with pytest.raises(ValueError, match=message):
        merge(model, layer, example_input=torch.ones(1, 2), tolerance=tolerance)
