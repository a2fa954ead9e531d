import math

import numpy as np
import pytest
import torch

from nntheory.embedding import experiments
from nntheory.embedding.experiments._variants import _ScaledAdam


@pytest.mark.parametrize("kind", ["neuron", "channel", "composed"])
def test_identities_tell_a_split_from_net2net(kind):
    assert experiments.identity_errors(kind, [0.6, 0.8], trials=2, seed=1).largest < 1e-13
    copied = experiments.identity_errors(kind, [1, 1], outgoing=[0.5, 0.5], trials=2, seed=1)
    assert copied.output < 1e-13 and min(copied.norm, copied.gradient) > 1e-3


def test_output_errors_in_closed_form():
    grid = np.array([-0.8, 0.5, 0.6, 0.8])
    errors = experiments.output_errors(grid, seed=0)
    assert errors[1:, 1:] == pytest.approx(abs(grid[1:, None] ** 2 + grid[1:] ** 2 - 1))
    assert errors[0, 2] == pytest.approx(0.64 * math.sqrt(2))


@pytest.mark.parametrize("c", [[1, 0], [0.28, 0.96], [2 / 7, 3 / 7, 6 / 7]])
def test_kink_distances_in_closed_form(c):
    extra = max(share * math.sqrt(1 - share**2) for share in c)
    assert experiments.kink_distances(c, [1, 0]) == pytest.approx((0, extra), abs=1e-11)
    assert experiments.kink_distances(c, [1, 1]) == pytest.approx((0, 0), abs=1e-11)


def test_closed_forms_are_kkt_points():
    for point, multipliers in experiments.one_sample([1, 2, 2]), experiments.two_samples():
        assert point.split([0.6, 0.8]).certificate.residual < 1e-14
        torch.testing.assert_close(point.certificate.multipliers, multipliers)
    assert experiments.two_samples()[0].residual_without_kinks > 0.1
    points = experiments.two_opposite_samples()
    assert [point.objective for point in points] == pytest.approx([100, 2 / 1.01])
    assert max(point.certificate.residual for point in points) < 1e-13


def test_table_with_a_constant_column():
    x = torch.tensor([[100, 7], [200, 7], [400, 7]], dtype=torch.float64)
    point = experiments.table_point(x, torch.tensor([1.0, -1.0, 1.0]), width=6, seed=0)
    assert point.certificate.residual < 1e-10


def test_scaled_adam_is_adam_at_scale_one():
    ours, theirs = (torch.tensor([1.0, -2.0]).double().requires_grad_() for _ in range(2))
    optimizers = (
        _ScaledAdam([ours], [torch.ones_like(ours)], 0.1, True),
        torch.optim.Adam([theirs], 0.1),
    )
    for parameter, optimizer in zip((ours, theirs), optimizers, strict=True):
        for _ in range(5):
            optimizer.zero_grad()
            parameter.pow(4).sum().backward()
            optimizer.step()
    torch.testing.assert_close(ours, theirs, atol=1e-14, rtol=0)


def test_variants_agree_with_what_split_predicts():
    outcomes = experiments.run_variants(0.3, steps=3, learning_rate=0.05, seed=1)
    judged = [outcome for outcome in outcomes.values() if outcome.predicted is not None]
    assert {outcome.predicted for outcome in judged} == {True, False}
    for outcome in judged:
        assert outcome.function < 1e-13 and outcome.predicted == (outcome.path < 1e-12)
    assert min(outcomes[name].function for name in ["tanh", "GELU", "LayerNorm"]) > 1e-4
