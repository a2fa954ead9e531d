import math

import pytest
import torch

from nntheory import lifting
from nntheory.lifting.experiments import shared
from nntheory.lifting.experiments.deep import twin_lift
from nntheory.lifting.experiments.saddles import lifted_minimum, strict_saddle

SQUARED = lifting.PowerLoss()


@pytest.mark.parametrize("make", [strict_saddle, lifted_minimum])
def test_minors_agree_with_autograds_hessian(make):
    example = make()

    def loss(theta):
        return ((torch.tanh(example.x * theta[1::2]) @ theta[::2] - example.y[:, 0]) ** 2).sum()

    theta = torch.stack([example.model[2].weight[0], example.model[0].weight[:, 0]], 1).flatten()
    hessian = torch.autograd.functional.hessian(loss, theta.detach())
    expected = [hessian[:k, :k].det().item() for k in range(1, 5)]
    minors = shared.hessian_minors(example, range(4))
    assert [minor.value for minor in minors] == pytest.approx(expected, abs=1e-11)


def test_loss_change_is_the_change_in_loss():
    saddle = strict_saddle()
    before, after = (((m.model(m.x) - m.y) ** 2).sum() for m in (saddle, saddle.at(1, 1, 0.25, 2)))
    w, a = torch.tensor([2, 0.25], dtype=torch.float64)
    torch.testing.assert_close(shared.loss_change(saddle, w, a), after - before)


def test_the_construction_succeeds_at_the_threshold_and_says_why_not_below():
    narrow, x = shared.random_network([2, 2, 1], seed=0), shared.random_inputs(8, 2, 0)
    wide = lifting.zero_output_lift(narrow, [1])
    assert shared.construct(narrow, wide, x, SQUARED, 0).succeeded
    short = shared.construct(narrow, wide, x[:7], SQUARED, 0)
    assert not short.succeeded and "n ≥ 8" in short.obstacle


def test_a_twin_lift_is_refuted_as_sample_dependent_and_not_left_undecided():
    narrow, x = shared.random_network([2, 2, 2, 1], seed=0), shared.random_inputs(11, 2, 0)
    result = shared.construct(narrow, twin_lift(narrow), x, SQUARED, 0)
    assert result.proof.proved and not (result.dependent or result.succeeded or result.obstacle)


def test_a_proof_that_lacks_precision_is_undecided():
    saddle = strict_saddle()
    coarse, fine = (
        lifting.certify_saddle(saddle.model, saddle.x, saddle.y, step=1e-12, max_bits=bits)
        for bits in (64, 256)
    )
    assert shared.is_undecided(coarse) and not shared.is_undecided(fine)


@pytest.mark.parametrize(
    ("widths", "distinct", "expected"),
    [
        ([1, 3, 1], 1, (7, 8)),
        ([2, 1, 1], 3, (4, 7)),
        ([2, 2, 2, 1], 1, (11, 14)),
        ([2, 2, 2, 2], 1, (7, 9)),
    ],
)
def test_measured_thresholds(widths, distinct, expected):
    narrow, x = shared.random_network(widths, seed=0), shared.random_inputs(16, widths[0], 0)
    found = shared.measured_thresholds(narrow, x, distinct=distinct)
    assert [(n.low, n.high) for n in found] == [(n, n) for n in expected]
    assert distinct > 1 or shared.stated_thresholds(widths) == expected


def test_a_short_sample_gives_only_a_lower_bound():
    _, saddle = shared.measured_thresholds(shared.tanh_network(1, 1), shared.random_inputs(3, 1, 0))
    assert (saddle.low, saddle.high) == (4, math.inf)
