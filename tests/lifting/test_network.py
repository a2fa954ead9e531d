import math

import pytest
import torch
from torch import nn

from nntheory import lifting


def test_network_computes_the_formula_and_draws_no_random_numbers():
    state = torch.get_rng_state()
    model = lifting.network([[[0.3], [2.0]], [[1.5, -1.0]]])
    assert torch.equal(state, torch.get_rng_state())
    output = model(torch.tensor([[0.7]], dtype=torch.float64)).item()
    assert output == pytest.approx(1.5 * math.tanh(0.21) - math.tanh(1.4), abs=1e-15)


def test_shapes_must_chain():
    with pytest.raises(ValueError, match=r"\(2, 1\), \(1, 3\)"):
        lifting.network([[[1.0], [2.0]], [[1.0, 2.0, 3.0]]])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (nn.Sequential(nn.Linear(1, 2), nn.Tanh(), nn.Linear(2, 1)), "no biases"),
        (nn.Linear(1, 1, bias=False), "nn.Sequential"),
        (nn.Sequential(nn.Linear(1, 2), nn.Tanh(), nn.Linear(2, 1), nn.Tanh()), "nn.Sequential"),
        (lifting.network([[[math.nan]], [[1.0]]]), "not finite"),
        (lifting.network([[[1.0]], [[1.0]]], nn.ELU()), "no formula"),
    ],
)
def test_other_models_are_refused(model, message):
    with pytest.raises(ValueError, match=message):
        lifting.jacobian_rank(model, [1.0, 2.0])


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([[1, 2], [0, 0]], "row 1 is zero"),
        ([[1, 2], [3, 4], [1, 2]], "rows 0 and 2 are equal"),
        ([[0, 2], [3, 4], [0, -2]], "rows 0 and 2 are opposite"),
        ([1] * 9, "and 3 more"),
    ],
)
def test_inputs_that_are_not_generic_are_named(x, message):
    with pytest.raises(lifting.HypothesisError, match=message):
        lifting.check_inputs(x)


def test_a_missing_value_is_named():
    with pytest.raises(ValueError, match="row 1 of x"):
        lifting.check_inputs([1.0, math.nan])
