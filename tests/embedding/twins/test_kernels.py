"""The compiled engine against autograd, step for step."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from nntheory.core.networks import mlp, seeded
from nntheory.embedding import SplitMap
from nntheory.embedding.twins import Batches, log_exponential_loss, train_twins
from nntheory.embedding.twins._kernels import exponentiate


def assert_engines_agree(model, shape, coefficients=(0.6, 0.8), samples=21, **options):
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(samples, *shape, generator=generator, dtype=torch.float64)
    y = 2 * torch.randint(2, (samples,), generator=generator) - 1
    embed = SplitMap.between(model, "0", str(len(model) - 1), coefficients)
    options |= {"steps": 12, "records": 12, "learning_rate": 0.05, "keep_paths": True}
    fast, slow = (
        train_twins(model, embed, x, y, engine=engine, **options)
        for engine in ("compiled", "autograd")
    )
    assert (fast.engine, slow.engine) == ("compiled", "autograd")
    for field in ("narrow_path", "wide_path", "gaps", "narrow_losses", "wide_losses"):
        np.testing.assert_allclose(getattr(fast, field), getattr(slow, field), rtol=0, atol=1e-13)
    return fast


def test_exponential_is_accurate_to_the_last_bits():
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.uniform(-707, 709, 50_000), rng.normal(size=50_000)])
    values = x.copy()
    exponentiate(values)
    np.testing.assert_allclose(values, np.exp(x), rtol=5e-16)


def test_exponential_at_the_extremes():
    values = np.array([np.nan, np.inf, 800, 0, -800, -np.inf])
    exponentiate(values)
    np.testing.assert_array_equal(values, [np.nan, np.inf, np.inf, 1, 0, 0])


@settings(max_examples=15, deadline=None)
@given(
    features=st.integers(1, 20),
    width=st.integers(1, 4),
    samples=st.integers(1, 70),
    coefficients=st.lists(st.floats(-1, 1), min_size=1, max_size=3),
    activation=st.sampled_from(["relu", "leaky_relu"]),
)
def test_dense_networks(features, width, samples, coefficients, activation):
    model = mlp([features, width, 1], activation, seed=0, bias=False)
    assert_engines_agree(model, [features], coefficients, samples)


@pytest.mark.parametrize(
    ("shape", "convolution", "pool"),
    [
        ((1, 5, 5), {"kernel_size": 3}, None),
        ((1, 9, 9), {"kernel_size": 5}, 2),  # pooling drops the last row and column
        ((2, 9, 6), {"kernel_size": (3, 2), "stride": (2, 1), "dilation": (1, 2)}, (1, 2)),
    ],
)
def test_convolutional_networks(shape, convolution, pool):
    with seeded(0):
        body = [nn.Conv2d(shape[0], 2, bias=False, **convolution), nn.LeakyReLU(0.2)]
        model = nn.Sequential(*body, *([nn.AvgPool2d(pool)] if pool else []), nn.Flatten())
        model.append(nn.Linear(model(torch.zeros(1, *shape)).numel(), 1, bias=False))
    run = assert_engines_agree(model.double(), shape, batches=Batches(8))
    assert run.gap < 1e-14 < 1e-3 < np.abs(run.narrow_path[-1] - run.narrow_path[0]).max()


@pytest.mark.parametrize(
    "options",
    [
        {"batches": Batches(8, reshuffle=False)},
        {"batches": Batches(100)},
        {"batches": Batches(4, seed=1), "wide_batches": Batches(9, seed=2)},
        {"wide_batches": Batches(1)},
        {"wide": mlp([3, 4, 1], "leaky_relu", seed=5, bias=False)},
        {"loss": log_exponential_loss},
        {"normalise": True},
        {"loss": log_exponential_loss, "normalise": True, "batches": Batches(5)},
    ],
)
def test_options(options):
    assert_engines_agree(mlp([3, 2, 1], "leaky_relu", seed=0, bias=False), [3], **options)
