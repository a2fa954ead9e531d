"""These calls take only the package's own networks, so the awkward ones are made from those."""

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, prune

from nntheory.core.seeds import torch_generator
from nntheory.neural_ode import (
    Network,
    NeuralODE,
    TiedResNet,
    empirical_ntk,
    kernel_regression,
    limit_kernels,
    reference_solution,
)

X = torch.randn(4, 3, generator=torch_generator(0), dtype=torch.float64)


def network(activation="tanh", **options):
    return Network(3, 4, activation=activation, seed=0, horizon=0.2, **options)


@pytest.mark.parametrize("x", [X, (3 * X).long()], ids=["real", "whole"])
def test_every_form_of_data_gives_the_same_answers(form, x):
    def answers(form):
        kernel = limit_kernels(form(x), form(x), activation="relu", depth=2).ntk
        return [
            kernel_regression(form(kernel), form(kernel), form(x[:, 0]), ridge=1),
            NeuralODE(network(), "rk4", steps=1)(form(x)),
            empirical_ntk(TiedResNet(network(), 2), form(x)),
            reference_solution(network("relu"), form(x)).gradient,
        ]

    torch.testing.assert_close(answers(form), answers(lambda t: t.double()), rtol=0, atol=0)


def test_unusable_data_are_refused_by_name(unusable):
    for name, call in [
        ("x", lambda: limit_kernels(unusable, activation="relu")),
        ("x", lambda: TiedResNet(network(), 1)(unusable)),
        ("x", lambda: empirical_ntk(TiedResNet(network(), 1), unusable)),
        ("x", lambda: reference_solution(network(), unusable)),
        ("y", lambda: kernel_regression([[1.0]], [[1.0]], unusable)),
    ]:
        with pytest.raises(ValueError, match=rf"\b{name}\b"):
            call()


def test_counts_may_be_written_as_floats():
    wide = Network(3.0, 1e1, 2.0, activation="tanh", seed=0)
    euler = NeuralODE(wide, "euler", steps=1e1, max_evaluations=1e3)
    torch.testing.assert_close(euler(X), TiedResNet(wide, 1e1)(X))
    kernels = (limit_kernels(X, activation="relu", depth=n, chunk_size=n) for n in (1e1, 10))
    assert torch.equal(*(kernel.ntk for kernel in kernels))


def pruned(net):
    prune.l1_unstructured(net.w, "weight", 0.5)
    net.w.weight_orig.data *= 2


def doubled(net):
    net.w.register_forward_hook(lambda module, args, output: 2 * output)


def rule_over_itself(net):
    net.nonlinearity = lambda z, t: torch.tanh(net.w(z) @ torch.eye(4).to(z))


CHANGES = [pruned, doubled, rule_over_itself, lambda net: parametrizations.weight_norm(net.w)]


def gradient(model, x):
    return nn.utils.parameters_to_vector(torch.autograd.grad(model(x).sum(), [*model.parameters()]))


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("wrap", [nn.DataParallel, lambda m: torch.compile(m, backend="eager")])
def test_the_ntk_is_that_of_the_models_own_gradients(change, wrap):
    model = TiedResNet(network(), 3)
    change(model.network)
    rows = torch.stack([gradient(model, row[None]) for row in X])
    torch.testing.assert_close(empirical_ntk(wrap(model), X), rows @ rows.T)


@pytest.mark.parametrize("change", CHANGES)
def test_the_reference_is_that_of_the_network_as_it_runs(change):
    net = network("relu")
    change(net)
    found = reference_solution(net, X)
    expected = gradient(NeuralODE(net, "rk4", steps=100), X)
    torch.testing.assert_close(found.gradient, expected, rtol=0, atol=2e-3)
    assert all(parameter.grad is None for parameter in net.parameters())


def test_an_input_that_overflows_the_models_type_is_named():
    with pytest.raises(ValueError, match=r"x is too large for torch\.float16"):
        NeuralODE(network()).half()(1e6 * X)
