import numpy as np
import pytest

from nntheory.core.statistics import loglog_slope
from nntheory.kgi.applications import flows


def test_random_functions_have_the_stated_covariance():
    samples = flows.random_functions(20_000, 11, np.random.default_rng(0))
    distance = np.linspace(0, 1, 11)
    np.testing.assert_allclose(np.cov(samples.T)[0], np.exp(-(distance**2) / 0.08), atol=0.04)


def test_channel_flow_is_of_fourth_order():
    cells, errors = [16, 32, 64], []
    for n in cells:
        exact = np.sin(3 * np.pi * np.linspace(0, 1, n + 1))[None]
        errors.append(abs(flows.channel_flow(9 * np.pi**2 * exact) - exact).max())
    assert loglog_slope(cells, errors) == pytest.approx(-4, abs=0.1)


def test_a_uniform_lid_gives_the_classical_vortex():
    """The square cavity's Stokes eddy has ψ = −0.1001, at a height of 0.765."""
    stream = flows.cavity_stream_function(np.ones((1, 81)))[0]
    assert stream.min() == pytest.approx(-0.1001, abs=2e-4)
    centre = np.array(np.unravel_index(stream.argmin(), stream.shape)) / 80
    np.testing.assert_allclose(centre, [0.5, 0.765], atol=0.007)


def cavity(cells):
    x = np.linspace(0, 1, cells + 1)
    return flows.cavity_flow((x * (1 - x) * (1 + x))[None])[0]


def test_cavity_flow_is_of_second_order():
    coarse, middle, fine = (cavity(n)[:, :: n // 4, :: n // 4] for n in (20, 40, 80))
    order = np.log2(np.linalg.norm(coarse - middle) / np.linalg.norm(middle - fine))
    assert order == pytest.approx(2, abs=0.2)


def test_cavity_flow_follows_the_lid_and_conserves_mass():
    u, v = cavity(80)
    middle = u[20:-20]  # the corners are singular
    np.testing.assert_allclose(2 * middle[:, -2] - middle[:, -3], middle[:, -1], rtol=0.02)
    divergence = np.gradient(u, axis=0) + np.gradient(v, axis=1)
    assert abs(divergence[2:-2, 2:-2]).max() < 1e-12
    assert v[10, 60] > 0 > v[70, 60]


def test_the_true_pressure_is_not_constant_along_the_bottom():
    """There ∂p/∂x = μ·∂³ψ/∂y³, which the paper's condition p = 0 would make zero."""
    thirds = []
    for cells in (40, 80):
        x = np.linspace(0, 1, cells + 1)
        stream = flows.cavity_stream_function((x * (1 - x))[None])[0]
        thirds.append(np.diff(stream[cells // 2, :4], 3).item() * cells**3)
    assert 0.5 < thirds[0] < thirds[1] < 1  # a finer grid does not make it vanish
