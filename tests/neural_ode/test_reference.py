import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp

from nntheory.neural_ode import Network, reference_solution


def scipy_outputs(network, weights, x, function):
    u, w, v = (weight.numpy() for weight in weights)
    start = network.u.scale * x.numpy() @ u.T

    def field(_, h):
        return network.w.scale * (function(h.reshape(start.shape)) @ w.T).ravel()

    end = solve_ivp(field, (0, 1), start.ravel(), "DOP853", rtol=3e-14, atol=1e-14).y[:, -1]
    return network.v.scale * function(end.reshape(start.shape)) @ v[0]


@pytest.mark.parametrize(
    ("name", "function"), [("tanh", np.tanh), ("relu", lambda h: np.maximum(h, 0))]
)
def test_outputs_and_gradient_match_scipy(x, name, function):
    network = Network(3, 6, activation=name, seed=0, sigma_w=2)
    reference = reference_solution(network, x)
    assert ((reference.final_state > 0) != (network.embed(x) > 0)).any()  # some unit changes sign
    weights = [weight.detach() for weight in network.parameters()]
    expected = scipy_outputs(network, weights, x, function)
    np.testing.assert_allclose(reference.outputs, expected, rtol=0, atol=1e-10)

    generator = torch.Generator().manual_seed(1)
    direction = [torch.randn(w.shape, generator=generator, dtype=w.dtype) for w in weights]
    ahead, behind = (
        scipy_outputs(
            network, [w + step * d for w, d in zip(weights, direction, strict=True)], x, function
        ).sum()
        for step in (1e-5, -1e-5)
    )
    slope = reference.gradient @ torch.cat([part.flatten() for part in direction])
    assert slope.item() == pytest.approx((ahead - behind) / 2e-5, abs=1e-6)
    assert max(reference.output_error, reference.gradient_error) < 1e-7


def test_the_error_estimate_covers_the_true_error(x):
    network = Network(3, 4, activation="identity", seed=0)
    exact = network.read(network.embed(x) @ torch.matrix_exp(network.w.weight / 2).T)
    reference = reference_solution(network, x)
    assert (reference.outputs - exact).norm() <= reference.output_error < 1e-8


def test_relu_handles_a_zero_input_and_is_homogeneous(x):
    x[0] = 0
    reference = reference_solution(Network(3, 16, activation="relu", seed=0), x)
    assert reference.outputs[0] == 0
    # Euler's identity for a homogeneous function: f(x) = x·∇f(x).
    torch.testing.assert_close((x * reference.input_gradient).sum(dim=1), reference.outputs)


@pytest.mark.parametrize("relu", [torch.nn.functional.relu, torch.Tensor.relu])
def test_every_spelling_of_relu_is_solved_exactly(x, relu):
    named = reference_solution(Network(3, 8, activation="relu", seed=0), x)
    found = reference_solution(Network(3, 8, activation=relu, seed=0), x.tolist())
    assert torch.equal(found.gradient, named.gradient)


def test_the_input_gradients_error_covers_its_distance_from_a_closed_form(x):
    network = Network(3, 8, activation="identity", seed=0).requires_grad_(False)
    u, w, v = (layer.scale * layer.weight for layer in (network.u, network.w, network.v))
    found = reference_solution(network, x)
    distance = (found.input_gradient - v @ torch.matrix_exp(w) @ u).norm()
    assert distance < found.input_gradient_error < 1e-7
