import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.func import functional_call, jacrev

from nntheory.neural_ode import Network, NeuralODE, TiedResNet, empirical_ntk, limit_kernels
from nntheory.neural_ode import _empirical as empirical


def gram(jacobians):
    return sum(part.flatten(1) @ part.flatten(1).T for part in jacobians)


@settings(max_examples=15, deadline=None)
@given(
    width=st.sampled_from([2, 40]),
    depth=st.sampled_from([1, 3, 30]),
    samples=st.sampled_from([1, 4, 50]),
    activation=st.sampled_from(["relu", "softplus"]),
    form=st.sampled_from(["pre", "post"]),
)
def test_it_matches_torch_func(width, depth, samples, activation, form):
    network = Network(3, width, activation=activation, seed=0, form=form, sigma_u=2, sigma_v=0.3)
    model = TiedResNet(network, depth)
    x = torch.randn(samples, 3, generator=torch.Generator().manual_seed(1))
    jacobians = jacrev(lambda weights: functional_call(model, weights, x))(
        dict(model.named_parameters())
    )
    torch.testing.assert_close(
        empirical_ntk(model, x), gram(jacobians.values()), rtol=1e-11, atol=1e-13
    )


@pytest.mark.parametrize("block", [1, 1000, 10**6])
def test_both_methods_match_the_definition_in_blocks_of_any_size(monkeypatch, block):
    monkeypatch.setattr(empirical, "_BLOCK", block)
    generator = torch.Generator().manual_seed(0)
    arguments, signals = torch.randn(2, 7, 6, 9, generator=generator, dtype=torch.float64)
    expected = gram([torch.einsum("lia,lib->iab", signals, arguments)])
    torch.testing.assert_close(empirical._from_grams(arguments, signals), expected)
    torch.testing.assert_close(empirical._from_gradients(arguments, signals), expected)


@pytest.mark.parametrize("solver", [{"method": "rk4", "steps": 8}, {"adjoint": True}])
def test_an_ode_matches_its_own_gradients_and_is_left_unchanged(x, solver):
    model = NeuralODE(Network(3, 8, activation="tanh", seed=0), **solver)
    rows = [torch.autograd.grad(model(row[None]), list(model.parameters())) for row in x]
    expected = gram(torch.stack(parts) for parts in zip(*rows, strict=True))
    model.requires_grad_(False)
    with torch.no_grad():
        torch.testing.assert_close(empirical_ntk(model, x), expected, rtol=0, atol=1e-5)
    assert model.adjoint == ("adjoint" in solver)
    assert not model.network.w._forward_hooks


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_wide_networks_average_to_the_limit(pair, activation):
    models = (TiedResNet(Network(2, 512, activation=activation, seed=s), 4) for s in range(20))
    mean = torch.stack([empirical_ntk(model, pair) for model in models]).mean(dim=0)
    limit = limit_kernels(pair, activation=activation, depth=4).ntk
    torch.testing.assert_close(mean, limit, rtol=0.08, atol=0)


def test_several_outputs_are_refused(x):
    with pytest.raises(ValueError, match="2 outputs"):
        empirical_ntk(TiedResNet(Network(3, 4, 2, activation="tanh", seed=0), 2), x)


def test_arrays_lists_and_inference_mode_give_the_same_kernel(x):
    model = TiedResNet(Network(3, 4, activation="tanh", seed=0), 2)
    expected = empirical_ntk(model, x)
    with torch.inference_mode():
        for rows in (x.clone(), x.numpy(), x.tolist()):
            assert torch.equal(empirical_ntk(model, rows), expected)
            assert torch.equal(model(rows), model(x))


def test_a_bare_network_is_refused(x):
    with pytest.raises(ValueError, match=r"pass NeuralODE\(network\)"):
        empirical_ntk(Network(3, 4, activation="tanh", seed=0), x)
