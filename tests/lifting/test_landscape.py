import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations
from torch.utils.checkpoint import checkpoint

from nntheory import lifting
from nntheory.core.networks import mlp
from nntheory.core.seeds import seeded, torch_generator

X, Y = torch.randn(2, 12, 3, generator=torch_generator(0), dtype=torch.float64)
GRAM = X.T @ X


@pytest.mark.parametrize(
    "call",
    [
        lambda net: {"x": X, "y": Y, "loss": lambda p, q: (p - q).square().sum() + decay(net)},
        lambda net: {
            "x": X,
            "y": Y,
            "loss": lambda p, q, held=tuple(net.parameters()): (  # noqa: B008
                (p - q).square().sum() + held[0].square().sum()
            ),
        },
        lambda net: {"objective": lambda m: (m(X) - Y).square().sum() + decay(m)},
        lambda net: {"objective": lambda _: (net(X) - Y).square().sum() + decay(net)},
    ],
    ids=["loss", "list of parameters", "objective", "objective that ignores its argument"],
)
def test_weight_decay_moves_the_minimum_to_ridge_regressions(call):
    model = nn.Linear(3, 3, bias=False, dtype=torch.float64)
    model.weight.data = torch.linalg.solve(GRAM, X.T @ Y).T
    found = lifting.classify(model, **call(model))
    assert found.kind == "not critical"
    assert found.gradient_norm == pytest.approx(2 * model.weight.norm().item())
    model.weight.data = torch.linalg.solve(GRAM + torch.eye(3), X.T @ Y).T
    found = lifting.classify(model, **call(model))
    assert found.kind == "local minimum" and model.weight.grad is None
    expected = 2 * (torch.linalg.eigvalsh(GRAM) + 1).repeat_interleave(3)
    torch.testing.assert_close(found.eigenvalues, expected)


def decay(model):
    return sum(parameter.square().sum() for parameter in model.parameters())


def test_find_lifts_refuses_a_penalty_that_it_would_ignore():
    model, x = lifting.network([[[1.0]], [[1.0]]]), [0.5, 1, 2]
    y = lifting.critical_targets(model, x)
    with pytest.raises(lifting.HypothesisError, match="reads the model's weights"):
        lifting.find_lifts(model, x, y, 0, 2, loss=lambda p, q: ((p - q) ** 2).sum() + decay(model))


def test_an_objectives_data_survive_a_model_that_edits_its_input():
    model, x = nn.Sequential(nn.SiLU(inplace=True), mlp([3, 3], seed=0)), X.clone()
    found = lifting.classify(model, objective=lambda m: (m(x) - Y).square().sum())
    assert x.equal(X) and found.eigenvalues.equal(lifting.classify(model, X, Y).eigenvalues)


class Applying(nn.Module):
    def __init__(self, how):
        super().__init__()
        self.net, self.how = mlp([3, 2, 3], "tanh", seed=0), how

    def forward(self, x):
        return self.how(self.net, x)


def normalised(net, x):
    first, _, last = net
    weight = last.weight * last.bias[:, None] / last.weight.norm(dim=1, keepdim=True)
    return first(x).tanh() @ weight.T


@pytest.mark.parametrize(
    ("fused", "spelt_out"),
    [
        (lambda net, x: checkpoint(net, x, use_reentrant=False), lambda net, x: net(x)),
        (lambda net, x: nn.Hardsigmoid()(net(x)), lambda net, x: (net(x) / 6 + 0.5).clamp(0, 1)),
        (
            lambda net, x: (
                net[:2](x) @ torch._weight_norm(net[2].weight, net[2].bias[:, None], 0).T
            ),
            normalised,
        ),
    ],
    ids=["checkpoint", "hard sigmoid", "weight norm"],
)
def test_operations_that_torch_fuses_have_their_true_curvature(fused, spelt_out):
    found, expected = (lifting.classify(Applying(how), X, Y) for how in (fused, spelt_out))
    assert len(expected.eigenvalues) == 17
    torch.testing.assert_close(found.eigenvalues, expected.eigenvalues)


def test_scaling_a_normalised_weight_is_a_flat_direction_of_a_minimum():
    model = nn.Linear(3, 1, bias=False, dtype=torch.float64)
    model.weight.data = torch.linalg.lstsq(X, Y[:, :1]).solution.T
    found = lifting.classify(parametrizations.weight_norm(model), X, Y[:, 0])
    assert found.eigenvalues[0].abs() < 1e-12 < 1 < found.eigenvalues[1]
    assert "saddle" not in found.kind


def test_a_recurrent_state_of_zeros_and_channels_last():
    class Recurrent(nn.GRU):
        def forward(self, x):
            return super().forward(x[:, :, None], torch.zeros(1, len(x), 1))[0][..., 0]

    with seeded(0):
        recurrent, images = Recurrent(1, 1, batch_first=True), X.view(3, 2, 2, 3)
        convolution = nn.Sequential(nn.Conv2d(2, 2, 2), nn.Tanh(), nn.Flatten())
    assert len(lifting.classify(recurrent, X, Y).eigenvalues) == 12
    expected = lifting.classify(convolution, images, Y[:4].T).eigenvalues
    convolution.to(memory_format=torch.channels_last)
    torch.testing.assert_close(lifting.classify(convolution, images, Y[:4].T).eigenvalues, expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "pass both x and y"),
        ({"x": X, "y": Y, "objective": decay}, "pass it alone"),
        ({"objective": 3.0}, "objective must be a function"),
        ({"objective": lambda m: m(X)}, "one number"),
        ({"objective": lambda m: decay(m).item()}, "one number"),
        ({"objective": lambda m: decay(m).detach()}, "autograd can trace"),
        ({"objective": lambda m: m(X.T)}, "objective fails"),
        ({"x": X, "y": Y, "loss": lambda p: p}, "the loss does not give"),
        ({"x": X, "y": Y, "dense_limit": 2.5}, "dense_limit"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        lifting.classify(mlp([3, 3], seed=0), **arguments)


def test_a_hessian_that_cannot_fit_is_refused():
    with pytest.raises(ValueError, match="lower dense_limit"):
        lifting.classify(nn.Linear(1000, 1000), objective=decay, dense_limit=1e9)
