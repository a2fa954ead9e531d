import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torchdiffeq import odeint, odeint_adjoint

from nntheory import lifting
from nntheory.core.networks import mlp
from nntheory.core.seeds import torch_generator


class Square(torch.autograd.Function):
    """Its first derivative is right, and autograd takes that for a constant."""

    @staticmethod
    def forward(context, x):
        context.slope = 2 * x.detach()
        return x**2

    @staticmethod
    def backward(context, gradient):
        return gradient * context.slope


def classify(function, point, **options):
    holder = nn.ParameterList([torch.tensor(point, dtype=torch.float64)])
    return lifting.classify(holder, objective=lambda m: function(m[0]), **options)


@pytest.mark.parametrize("dense_limit", [1000, 0])
@pytest.mark.parametrize(("start", "kind"), [(0.0, "undecided"), (1.0, "not critical")])
@pytest.mark.parametrize("error", [3, 1e-2])
def test_wrong_curvature_gives_no_eigenvalues(start, kind, error, dense_limit):
    def function(theta):
        return (torch.arange(1, 13) * theta**2).sum() - error * Square.apply(theta[0])

    found = classify(function, [start] * 12, dense_limit=dense_limit)
    assert found.kind == kind and len(found.eigenvalues) == 0
    assert "second derivatives do not match" in found.reason


def test_a_detached_factor_does_not_make_a_maximum_a_minimum():
    found = classify(lambda theta: (theta**2 - 1.5 * theta * theta.detach()).sum(), [0.0])
    assert found.kind == "undecided" and "detache" in found.reason


def test_a_false_gradient_does_not_rule_out_a_critical_point():
    found = classify(lambda t: (t**2).sum() + t[0] - t[0].detach(), [0.0] * 400)
    assert found.kind == "undecided" and len(found.eigenvalues) == 0


def test_an_adjoint_solve_is_caught_where_backpropagation_passes():
    def objective(solver):
        def function(theta):
            times, start = torch.tensor([0.0, 1.0]), theta[:1] + 0
            extra = {"adjoint_params": (theta,)} if solver is odeint_adjoint else {}
            return solver(lambda t, h: theta[1] * h, start, times, **extra)[-1].square()

        return function

    exact = classify(lambda theta: (theta[0] * theta[1].exp()).square(), [1.0, 0.3])
    found = classify(objective(odeint), [1.0, 0.3])
    torch.testing.assert_close(found.eigenvalues, exact.eigenvalues, rtol=1e-4, atol=0)
    found = classify(objective(odeint_adjoint), [1.0, 0.3])
    assert found.kind == "not critical" and len(found.eigenvalues) == 0


@pytest.mark.parametrize(("target", "kind"), [(1.0, "undecided"), (5.0, "not critical")])
def test_a_missing_second_derivative_is_named(target, kind):
    def function(theta):
        mean = torch.nn.functional.embedding_bag(torch.tensor([[0, 1]]), theta[:, None])
        return 1 + (mean - target).square()

    found = classify(function, [0.5, 1.5])
    assert found.kind == kind and len(found.eigenvalues) == 0 and "embedding_bag" in found.reason


@settings(max_examples=20)
@given(
    st.sampled_from(["relu", "tanh", "gelu", "softplus"]),
    st.sampled_from([1e-3, 1, 1e3]),
    st.sampled_from([5, 2000]),
    st.integers(0, 99),
)
def test_a_true_hessian_is_never_withheld(activation, scale, samples, seed):
    x = scale * torch.randn(samples, 2, generator=torch_generator(seed), dtype=torch.float64)
    found = lifting.classify(mlp([2, 4, 3, 1], activation, seed=seed), x, x[:, 0].sin())
    assert found.kind == "not critical" and len(found.eigenvalues) == 31
