"""Ten seeds trained at once against a loop, exact knots against a grid, and their memory."""

import copy
import multiprocessing
import resource
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor

import torch
from harness import seconds, show

from nntheory import kgi
from nntheory.core.networks import mlp


def train_each(models, x, y, steps):
    for model in map(copy.deepcopy, models):
        optimizer = torch.optim.Adam(model.parameters(), 1e-3)
        for _ in range(steps):
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(model(x), y).backward()
            optimizer.step()


def training(width, depth, points, steps, target):
    models = [mlp([1, *[width] * depth, 1], seed=s, dtype=torch.float32) for s in range(10)]
    x = torch.linspace(0, 1, points)[:, None]
    y = torch.sin(20 * x)
    ratios = [  # in turns, so that a change in the machine's load meets both alike
        seconds(lambda: train_each(models, x, y, steps), 1)
        / seconds(lambda: kgi.train_many(models, x, y, steps=steps, engine="dense"), 1)
        for _ in range(5)
    ]
    name = f"dense engine against a loop: 10 seeds, {depth} × {width} units, {points:,} points"
    show(name, statistics.median(ratios), at_least=target)


@torch.no_grad()
def grid_count(model, points):
    """Count the steps of a grid over which some unit switches."""
    values = torch.linspace(0, 1, points, dtype=torch.float64)[:, None]
    switched = torch.zeros(points - 1, dtype=torch.bool)
    for layer in model:
        if isinstance(layer, torch.nn.ReLU):
            switched |= (values > 0).diff(dim=0).any(1)
        values = layer(values)
    return int(switched.sum())


def counting(points=100_000):
    model = mlp([1, 25, 25, 25, 25, 1], seed=0)
    kgi.initialize_(model, bounds=(0.2, 0.8), seed=0)
    grid = seconds(lambda: grid_count(model, points))
    exact = seconds(lambda: kgi.knots(model, 0, 1))
    show(f"exact knots against a grid of {points:,} points: 4 × 25 units", grid / exact)


def peak_megabytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def deep_knots():
    torch.set_num_threads(1)
    model = mlp([1, *[64] * 40, 1], seed=0)
    x = torch.linspace(0, 1, 1000, dtype=torch.float64)[:, None]
    kgi.initialize_(model, example_input=x, mode="neuron", seed=0)
    return len(kgi.knots(model, 0, 1)), peak_megabytes()


def memory():
    # A process's peak never falls, so this needs one of its own.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        count, peak = pool.submit(deep_knots).result()
    show(f"{count:,} knots of 40 × 64 units: peak of the process", peak, "MB", at_most=300)


if __name__ == "__main__":
    torch.set_num_threads(1)
    memory()
    training(25, 4, 100, steps=200, target=6)
    training(25, 4, 1000, steps=100, target=2)
    training(200, 2, 1000, steps=10, target=0.9)
    counting()
