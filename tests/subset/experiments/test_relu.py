import math

import pytest
import torch

from nntheory import subset
from nntheory.subset.experiments.relu import (
    Study,
    branch_limit,
    decide_patterns,
    fit_certified_mask,
    least_mse,
    score_classifier,
    standardise,
    train_masked,
)
from nntheory.subset.experiments.shared import spread_trials


def test_no_small_error_is_found_where_the_search_rules_out_a_match():
    task = subset.ShallowReLU(8, 4, 1, 2)
    problems = spread_trials(task, 2, trials=200, starts=5, seed=0)
    matched, impossible = decide_patterns(problems)
    errors = least_mse(problems)
    assert (matched != impossible).all()
    assert errors[impossible].min() > 1e-12
    assert (errors[matched] < 1e-12).mean() > 0.5


def test_a_large_search_stops_at_its_bound_and_decides_nothing():
    problems = spread_trials(subset.ShallowReLU(24, 8, 4, 6), 24, trials=1, starts=1, seed=0)
    matched, impossible = decide_patterns(problems, branch_limit(500, 24 * 6))
    assert not matched.any() and not impossible.any()


def test_training_moves_only_free_weights_and_keeps_the_better_rate():
    images = torch.rand(200, 1, 2, 3, generator=torch.Generator().manual_seed(0))
    x, _ = standardise(images, images)
    assert x.std() == pytest.approx(1) and x.mean(dim=0).abs().max() < 1e-5
    data, mask = (x, (x[:, 0] > 0).long()), subset.row_mask((12, 6), 8, 1)
    frozen = train_masked(mask, data, data, steps=1, learning_rates=[0.0], seed=0)
    run = train_masked(mask, data, data, steps=60, learning_rates=[1e-4, 0.5], seed=0)
    assert run.learning_rate == 0.5 and run.test_accuracy > 0.9 > frozen.test_accuracy
    assert torch.equal(run.weights != frozen.weights, torch.as_tensor(mask))
    with pytest.raises(ValueError, match="columns"):
        train_masked("11", data, data, steps=1, learning_rates=[0.1], seed=0)


def test_a_rate_that_diverges_is_never_the_one_kept():
    x = torch.randn(50, 6, generator=torch.Generator().manual_seed(0))
    data, mask = (x, (x[:, 0] > 0).long()), subset.row_mask((12, 6), 8, 6)
    alone = train_masked(mask, data, data, steps=3, learning_rates=[math.inf], seed=0)
    both = train_masked(mask, data, data, steps=3, learning_rates=[math.inf, 0.1], seed=0)
    assert math.isnan(alone.train_loss) and both.learning_rate == 0.1


def test_a_job_depends_on_its_arguments_alone():
    study = Study(("mlxtend", "", "cpu", 0), 16, 2, steps=10, learning_rates=(0.1,), seed=0)
    first, other, again = (score_classifier(study, 16, "curve", k) for k in (0, 1, 0))
    assert first == again != other and first[0] > 0.3


@pytest.mark.parametrize("few_units", [False, True])
def test_a_certified_mask_fits_exactly_without_relu_and_never_beats_the_floor_with_it(few_units):
    x = torch.randn(30, 20, generator=torch.Generator().manual_seed(0))
    linear, relu = fit_certified_mask((x, torch.arange(30) % 4), few_units, seed=0)
    assert linear.found < 1e-9 and linear.floor < 1e-9 and relu.found >= relu.floor - 1e-9
    assert (relu.units == 4) == (relu.floor > 0.1) == few_units
