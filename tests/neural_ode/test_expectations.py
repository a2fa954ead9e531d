import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from nntheory.neural_ode._expectations import DEFECT, Expectations

variances = st.floats(-3, 3).map(lambda power: 10**power)
correlations = st.one_of(st.floats(-1, 1), st.sampled_from([-1, 1, 0.9999, 1 - 1e-8]))


def expect(activation, a, b, rho):
    """Return P and Q, and the relative error that the quadrature admits to."""
    rule = Expectations(activation)
    left, right = (rule.marginals(torch.tensor([v], dtype=torch.float64)) for v in (a, b))
    covariance = torch.tensor([rho * math.sqrt(a * b)], dtype=torch.float64)
    return torch.cat(rule(left, right, covariance)), (left[DEFECT] + right[DEFECT]).item()


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("erf", torch.erf),
        ("relu", torch.relu),
        ("quadratic", torch.square),
        ("identity", torch.clone),
    ],
)
@settings(max_examples=30, deadline=None)
@given(a=variances, b=variances, rho=correlations)
def test_quadrature_and_closed_forms_agree(name, function, a, b, rho):
    scale = (expect(name, a, a, 1)[0] * expect(name, b, b, 1)[0]).sqrt()
    error = (expect(function, a, b, rho)[0] - expect(name, a, b, rho)[0]).abs() / scale
    assert error.max() < 2e-7


@pytest.mark.parametrize("variance", [1, 100, 10_000])
def test_gelu_matches_its_closed_form_at_any_variance(variance):
    a, k = variance, 0.99 * variance
    root = math.sqrt((1 + a) ** 2 - k**2)
    exact = k / 4 + k / (2 * math.pi) * math.atan(k / root)
    exact += (k**2 + a**2 * root**2) / (2 * math.pi * (1 + a) ** 2 * root)
    assert expect("gelu", a, a, 0.99)[0][0].item() == pytest.approx(exact, rel=1e-8)


def test_an_integrand_that_the_rules_cannot_resolve_is_admitted():
    found, admitted = expect(torch.sin, 400, 400, 0.999)
    exact = math.exp(-0.4) / 2  # E sin u sin u′ = exp(−a) sinh k
    assert 1e-6 < abs(found[0] / exact - 1) < 10 * admitted
