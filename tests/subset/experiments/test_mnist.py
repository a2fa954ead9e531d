import pytest
import torch

from nntheory import subset
from nntheory.subset.experiments.mnist import standardise, train_masked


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
