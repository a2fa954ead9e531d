"""Models and losses that do things to autograd's graph: old histories, hooks and hidden calls."""

import copy
import warnings

import pytest
import torch
from torch import nn

from nntheory import embedding, kgi, lifting, neural_ode
from nntheory.core.networks import mlp

X = torch.tensor([[0.5, 1.0], [1.0, -2.0], [-2.0, 0.3]], dtype=torch.float64)
Y = torch.tensor([[1.0], [-1.0], [1.0]], dtype=torch.float64)


class Net(nn.Module):
    """A ReLU network that computes `body(self, x)`."""

    def __init__(self, body):
        super().__init__()
        self.a, _, self.c = mlp([2, 4, 1], seed=0, bias=False)
        self.body = body

    def forward(self, x):
        return self.body(self, x)


def plain(net, x):
    return net.c(net.a(x).relu())


def gradient_norm(loss, model):
    parts = torch.autograd.grad(loss, list(model.parameters()))
    return pytest.approx(torch.cat([part.flatten() for part in parts]).norm().item())


@pytest.mark.parametrize("derive", [torch.flatten, torch.clone, torch.square])
def test_a_loss_may_read_an_earlier_result_only_as_a_constant(derive):
    model = Net(plain)

    def loss_with(kept):
        return lambda output, y: (output - y).square().sum() + kept.sum()

    kept = derive(model.a.weight)
    with pytest.raises(ValueError, match=r"computed from 'a\.weight' beforehand"):
        lifting.classify(model, X, Y, loss=loss_with(kept))
    found = lifting.classify(model, X, Y, loss=loss_with(kept.detach().clone()))
    assert found.gradient_norm == gradient_norm((model(X) - Y).square().sum(), model)


@pytest.mark.parametrize("call", [lifting.classify, embedding.certify_kkt])
def test_a_cached_weight_is_not_taken_for_a_constant(call):
    model = Net(lambda net, x: net.a(x).relu() @ net.cached.T)
    model.cached = 2 * model.c.weight
    with pytest.raises(ValueError, match=r"computed from 'c\.weight' beforehand"):
        call(model, X, Y)


def test_a_running_total_with_a_history_does_no_harm():
    def body(net, x):
        net.total = net.total + net.a(x).mean()
        return plain(net, x)

    model = Net(body)
    model.total = 0
    expected = gradient_norm((model(X) - Y).square().sum(), model)
    assert lifting.classify(model, X, Y).gradient_norm == expected


def test_a_teacher_that_the_objective_calls_is_left_as_it_was():
    model, teacher = Net(plain), mlp([2, 3, 1], seed=1, norm="batch")
    before = copy.deepcopy(teacher.state_dict())
    found = lifting.classify(model, objective=lambda m: (m(X) - teacher(X)).square().sum())
    torch.testing.assert_close(teacher.state_dict(), before, rtol=0, atol=0)
    assert found.gradient_norm == gradient_norm((model(X) - teacher(X)).square().sum(), model)


def clipping(register):
    def body(net, x):
        hidden = net.a(x).relu()
        if hidden.requires_grad:
            register(hidden)
        return net.c(hidden)

    return Net(body)


def test_a_hook_registered_inside_forward_changes_no_derivative():
    model = clipping(lambda hidden: hidden.register_hook(lambda g: g.clamp(-0.01, 0.01)))
    for answer in (
        lambda net: lifting.classify(net, X, Y).eigenvalues,
        lambda net: kgi.knots(net, X[0], -X[0] + 0.1),
    ):
        assert len(answer(Net(plain)))
        torch.testing.assert_close(answer(model), answer(Net(plain)))


def test_a_hook_on_a_node_of_the_graph_may_lose_the_path():
    model = clipping(lambda hidden: hidden.grad_fn.register_prehook(lambda g: (g[0].sign(),)))
    result = embedding.split(model, "a", 0, [0.6, 0.8], example_input=X)
    assert not result.keeps_path and "gradient hook" in result.reasons[0]


def test_calls_inside_torch_func_are_passed_over_or_named():
    model = Net(lambda net, x: plain(net, x) + torch.func.vmap(lambda row: plain(net, row))(x))
    with pytest.raises(ValueError, match=r"relu inside torch\.func"):
        kgi.knots(model, X[0], X[1])
    twin = Net(plain)
    for net in model, twin:
        kgi.initialize_(net, example_input=X, seed=0)
    torch.testing.assert_close(model.state_dict(), twin.state_dict())


def scripted_gradient(adjoint, start):
    with warnings.catch_warnings(action="ignore"):
        layer = torch.jit.script(mlp([2, 2], seed=0))
    network = neural_ode.Network(
        2, 2, activation="tanh", seed=0, nonlinearity=lambda z, t: layer(z) if t >= start else z
    )
    neural_ode.NeuralODE(network, "rk4", steps=8, adjoint=adjoint)(X).sum().backward()
    return next(layer.parameters()).grad


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch has no TorchScript")
def test_the_adjoint_reaches_the_parameters_of_torchscript_or_refuses():
    found, expected = (scripted_gradient(adjoint, start=-1) for adjoint in (True, False))
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=0)
    with pytest.raises(ValueError, match="TorchScript"):
        scripted_gradient(True, start=0.5)


def test_an_objective_may_read_a_normalised_weight_before_the_forward_pass():
    model = nn.Linear(2, 1, bias=False, dtype=torch.float64)
    model.weight.data = torch.tensor([[3.0, 4.0]], dtype=torch.float64)
    with warnings.catch_warnings(action="ignore"):
        nn.utils.weight_norm(model)
    found = lifting.classify(model, objective=lambda m: m.weight.square().sum())  # this is g²
    assert found.eigenvalues.tolist() == pytest.approx([0, 0, 2], abs=1e-12)
