import pytest

from nntheory import lifting
from nntheory.lifting.experiments.deep import twin_lift, witnesses_at
from nntheory.lifting.experiments.shared import random_inputs, random_network


def twin_proofs(widths, samples):
    narrow, x = random_network(widths, seed=0), random_inputs(samples, widths[0], 1)
    y = lifting.critical_targets(narrow, x, seed=2)
    return witnesses_at(twin_lift(narrow), x, y, [1e-5, 1e-6], seed=3)


@pytest.mark.parametrize(("outputs", "power"), [(1, 4), (2, 2)])
def test_the_twins_gap_is_a_power_of_the_distance(outputs, power):
    far, near = twin_proofs([2, 2, 2, outputs], 12)
    assert far.lower_gap.value / near.lower_gap.value == pytest.approx(10**power, rel=1e-2)


def test_dependent_conditions_give_no_proof():
    assert twin_proofs([2, 2, 8], 3) == []
