from nntheory import lifting
from nntheory.lifting import experiments as ex


def test_the_construction_succeeds_at_the_threshold_and_says_why_not_below():
    narrow, x = ex.random_network([2, 2, 1], seed=0), ex.random_inputs(8, 2, 0)
    wide = lifting.zero_output_lift(narrow, [1])
    assert ex.construct(narrow, wide, x, lifting.PowerLoss(), 0).succeeded
    short = ex.construct(narrow, wide, x[:7], lifting.PowerLoss(), 0)
    assert not short.succeeded and "n ≥ 8" in short.obstacle


def test_a_twin_lift_is_a_saddle_that_does_not_depend_on_the_sample():
    narrow, x = ex.random_network([2, 2, 2, 1], seed=0), ex.random_inputs(11, 2, 0)
    result = ex.construct(narrow, ex.twin_lift(narrow), x, lifting.PowerLoss(), 0)
    assert result.proof.proved and not result.dependent and not result.succeeded


def test_a_special_neuron_needs_one_sample_fewer():
    narrow = ex.random_network([2, 2, 1], seed=0)
    lift = ex.special_lift(narrow, ex.random_inputs(7, 2, 0), 0)
    assert ex.gradient_norm(lift.model, lift.x, lift.y) < 1e-12
    assert ex.is_sample_dependent(narrow, lift.model, ex.random_inputs(7, 2, 1))
