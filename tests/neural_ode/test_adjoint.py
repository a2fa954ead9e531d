import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import parametrizations, prune

from nntheory.neural_ode import Network, NeuralODE


def ode(adjoint, rule=None):
    network = Network(3, 4, activation="tanh", seed=0, nonlinearity=rule)
    return NeuralODE(network, "rk4", steps=16, adjoint=adjoint)


class Times(torch.autograd.Function):
    @staticmethod
    def forward(context, a, b):
        context.save_for_backward(a, b)
        return a * b

    @staticmethod
    def backward(context, gradient):
        a, b = context.saved_tensors
        return gradient * b, gradient * a


@pytest.mark.parametrize(
    "make_rule",
    [
        lambda gain: lambda z, t: torch.tanh(gain * z),
        lambda gain: lambda z, t: torch.tanh(gain[0] * z + gain[1:].sum()),
        lambda gain: lambda z, t: torch.tanh(Times.apply(z, gain.expand_as(z))),
        lambda gain: lambda z, t, context=gain.sin(): torch.tanh(z + context),  # noqa: B008
        lambda gain: lambda z, t: torch.tanh(z + gain * (t - 0.5) ** 3 if t > 0.5 else z),
    ],
    ids=["closure", "views", "custom function", "computed beforehand", "read late"],
)
def test_the_adjoint_reaches_whatever_the_field_reads(x, make_rule):
    def gradients(adjoint):
        gain = torch.linspace(0.5, 1, 4, dtype=torch.float64, requires_grad=True)
        model = ode(adjoint, make_rule(gain))
        return torch.autograd.grad(model(x).sum(), [gain, *model.parameters()])

    torch.testing.assert_close(gradients(True), gradients(False), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(
    "change",
    [parametrizations.weight_norm, lambda layer: prune.l1_unstructured(layer, "weight", 0.3)],
)
def test_the_adjoint_reaches_the_sources_of_a_computed_weight(x, change):
    def gradients(adjoint):
        model = ode(adjoint)
        change(model.network.w)
        return torch.autograd.grad(model(x).sum(), list(model.parameters()))

    torch.testing.assert_close(gradients(True), gradients(False), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("first", ["x", "w"])
@pytest.mark.parametrize("second", ["x", "u", "w", "v"])
def test_a_second_derivative_is_refused_and_the_first_is_right(x, first, second):
    slopes = []
    for adjoint in (False, True):
        model = ode(adjoint)
        tensors = dict(zip("xuwv", [x.requires_grad_(), *model.parameters()], strict=True))
        slopes += torch.autograd.grad(model(x).sum(), tensors[first], create_graph=True)
    torch.testing.assert_close(*slopes, rtol=1e-4, atol=1e-6)
    with pytest.raises(ValueError, match="no second derivative; set adjoint=False"):
        torch.autograd.grad(slopes[1].square().sum(), tensors[second])


def test_a_field_that_differs_on_the_way_back_is_refused(x):
    model = ode(True)
    others = {name: p.detach().clone().requires_grad_() for name, p in model.named_parameters()}
    replaced = torch.func.functional_call(model, others, x)
    shift = [0.0]
    moved = ode(True, lambda z, t: torch.tanh(z + shift[0]))(x)
    shift[0] = 1.0
    for outputs in (replaced, moved, ode(True, lambda z, t: functional.dropout(z))(x)):
        with pytest.raises(ValueError, match="has changed since"):
            outputs.sum().backward()


def test_a_gradient_is_never_counted_twice(x):
    gain = nn.Parameter(torch.tensor(0.7, dtype=torch.float64))
    square = gain**2
    with pytest.raises(ValueError, match="computed from it beforehand"):
        ode(True, lambda z, t: torch.tanh(gain * z + square))(x)


def test_a_frozen_model_needs_no_adjoint(x):
    assert ode(True).requires_grad_(False)(x).equal(ode(False)(x))
