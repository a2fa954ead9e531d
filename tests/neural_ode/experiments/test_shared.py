import numpy as np
import torch

from nntheory.neural_ode import Network, TiedResNet, empirical_ntk
from nntheory.neural_ode.experiments.shared import (
    DepthScan,
    descend,
    linearised_losses,
    sphere_inputs,
)


def test_an_input_with_a_flipped_unit_has_the_larger_gap():
    inputs = sphere_inputs(60, 4, seed=0)
    scan = DepthScan(Network(4, 32, activation="relu", seed=0), inputs, [16])
    gaps, flips = scan.by_input()
    assert gaps[flips > 0].mean() > 2 * gaps[flips == 0].mean()


def test_small_steps_follow_the_linearised_model_and_leave_the_original_alone(x):
    model, y = TiedResNet(Network(3, 16, activation="tanh", seed=0), 2), x[:, 0]
    residual = model(x) - y
    losses = descend(model, x, y, step_size=1e-5, steps=3).losses
    expected = linearised_losses(empirical_ntk(model, x), residual, 1e-5, 3)
    np.testing.assert_allclose(np.diff(losses), np.diff(expected), rtol=1e-3)
    assert torch.equal(model(x) - y, residual)
