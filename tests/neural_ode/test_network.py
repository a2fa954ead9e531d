import pytest
import torch
from torch import nn

from nntheory.neural_ode import Network, TiedResNet


def test_weights_come_from_the_seed_and_leave_the_global_state_alone():
    before = torch.get_rng_state()
    first, again, other = (Network(3, 4, activation="tanh", seed=seed) for seed in (1, 1, 2))
    assert torch.equal(torch.get_rng_state(), before)
    assert torch.equal(first.w.weight, again.w.weight)
    assert not torch.equal(first.w.weight, other.w.weight)


@pytest.mark.parametrize("form", ["pre", "post"])
def test_two_layers_match_the_formula(x, form):
    def bend(z, t):
        return torch.tanh(z + t)

    scales = {"sigma_u": 0.5, "sigma_w": 2, "sigma_v": 3, "horizon": 0.8}
    network = Network(3, 4, 2, activation="erf", seed=0, form=form, nonlinearity=bend, **scales)
    u, w, v = network.parameters()
    h = 0.5 * x @ u.T / 3**0.5
    for t in (0, 0.4):  # A = 2W/√4 = W
        h = h + 0.4 * (bend(h, t) @ w.T if form == "pre" else bend(h @ w.T, t))
    torch.testing.assert_close(TiedResNet(network, 2)(x), 3 * torch.erf(h) @ v.T / 2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"width": 0}, "width"),
        ({"width": 2.5}, "whole number"),
        ({"horizon": 0}, "horizon"),
        ({"sigma_w": float("nan")}, "sigma_w"),
        ({"form": "middle"}, "form"),
        ({"activation": "swish"}, "quadratic"),
        ({"activation": nn.ReLU(inplace=True)}, "inplace"),
    ],
)
def test_bad_settings_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        Network(**{"inputs": 3, "width": 4, "activation": "tanh", "seed": 0} | change)


def test_bad_inputs_are_named(x):
    model = TiedResNet(Network(3, 4, activation="tanh", seed=0), 2)
    with pytest.raises(ValueError, match=r"\(samples, 3\)"):
        model(x[:, :2])
    with pytest.raises(ValueError, match="NaN"):
        model(x / 0)


@pytest.mark.parametrize(
    "settings",
    [
        {"activation": torch.relu_},
        {"activation": "tanh", "nonlinearity": lambda z, t: z.tanh_()},
    ],
)
def test_a_function_that_overwrites_the_state_is_refused(x, settings):
    with pytest.raises(ValueError, match="overwrite the state"):
        TiedResNet(Network(3, 4, seed=0, **settings), 2)(x)
