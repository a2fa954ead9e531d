import copy
from functools import partial

import pytest
import torch
from torch import nn

from nntheory.core.networks import mlp
from nntheory.embedding import SplitMap, split

X = torch.linspace(-1, 2, 12, dtype=torch.float64).view(6, 2).sin()


def step(model, optimizer):
    optimizer.zero_grad()
    (model(X) - X[:, :1]).square().mean().backward()
    optimizer.step()


def test_by_hand_agrees_with_split_across_a_flatten():
    model = nn.Sequential(nn.Conv2d(1, 3, 2), nn.ReLU(), nn.Flatten(), nn.Linear(18, 1))
    traced = split(model, "0", [0, 2], [0.6, 0.8], example_input=torch.randn(1, 1, 3, 4)).model
    by_hand = SplitMap.between(model, "0", "3", [0.6, 0.8], units=[0, 2]).widen(model)
    torch.testing.assert_close(by_hand.state_dict(), traced.state_dict())
    assert repr(by_hand) == repr(traced)


def test_transpose_is_the_adjoint_for_any_coefficients():
    model = mlp([2, 3, 1], seed=0)
    split_map = SplitMap.between(model, "0", "2", [2, -1, 0.5], outgoing=[1, 3, 0])
    u = model.state_dict()
    v = {name: torch.randn_like(tensor) for name, tensor in split_map(u).items()}
    left = sum((split_map(u)[name] * v[name]).sum() for name in u)
    right = sum((u[name] * split_map.transpose(v)[name]).sum() for name in u)
    assert left.item() == pytest.approx(right.item())


@pytest.mark.parametrize(
    ("make", "steps"),
    [
        (partial(torch.optim.SGD, momentum=0.9, nesterov=True, weight_decay=0.01), 5),
        (partial(torch.optim.Adam, amsgrad=True, betas=(0.8, 0.9)), 0),
    ],
)
def test_carried_state_is_what_the_wide_model_would_have_had(make, steps):
    model = mlp([2, 3, 1], "leaky_relu", seed=0)
    split_map = SplitMap.between(model, "0", "2", [0.6, 0.8])
    twin = split_map.widen(model)
    optimizers = [
        make([{"params": net[0].parameters(), "lr": 0.05}, {"params": net[2].parameters()}], lr=0.1)
        for net in (model, twin)
    ]
    for _ in range(1 + steps):
        step(model, optimizers[0]), step(twin, optimizers[1])
    before, wide = copy.deepcopy(optimizers[0].state_dict()), split_map.widen(model)
    carried = split_map.carry_optimizer(optimizers[0], model, wide)
    torch.testing.assert_close(carried.state_dict()["state"], optimizers[1].state_dict()["state"])
    assert carried.state_dict()["param_groups"] == before["param_groups"]
    step(wide, carried)
    torch.testing.assert_close(optimizers[0].state_dict()["state"], before["state"], atol=0, rtol=0)
    if steps:
        step(twin, optimizers[1])
        torch.testing.assert_close(wide.state_dict(), twin.state_dict(), atol=1e-13, rtol=0)


def test_wrong_optimisers_are_refused():
    model, other = mlp([2, 3, 1], seed=0), mlp([2, 3, 1], seed=0)
    split_map = SplitMap.between(model, "0", "2", [0.6, 0.8])
    with pytest.raises(ValueError, match="does not train"):
        split_map.carry_optimizer(torch.optim.SGD(other.parameters()), model, other)
    with pytest.raises(ValueError, match="LBFGS"):
        split_map.carry_optimizer(torch.optim.LBFGS(model.parameters()), model, other)


def test_a_map_refuses_a_model_that_it_was_not_made_for():
    model = nn.Sequential(nn.Linear(2, 3), nn.ReLU(), nn.Linear(3, 1))
    T = SplitMap.between(model, "0", "2", [0.6, 0.8])
    with pytest.raises(ValueError, match="another width"):
        T.widen(T.widen(model))
    with pytest.raises(ValueError, match="another width"):
        T.transpose(model.state_dict())
    with pytest.raises(ValueError, match="the model has no"):
        T.widen(nn.Sequential(model))
