"""The knots engine on the paper's curve and surface, against a loop and the dense engine."""

import statistics
import time

import torch
from bench_kgi import train_each
from harness import seconds, show

from nntheory import kgi
from nntheory.kgi.experiments.shared.problems import curve, surface

SIZES = [(width, 1) for width in (25, 50, 100, 200, 400, 600)] + [(25, h) for h in (2, 3, 4, 5)]
CURVE, SURFACE = curve(), surface()


def train(models, steps, engine, problem=CURVE):
    return kgi.train_many(models, problem.x, problem.y, steps=steps, engine=engine).models


def compare(name, models, steps, problem=CURVE, at_least=20):
    """Per step, in turns. The peers take a 25th of the steps, and so about as long."""
    few, rounds = steps // 25, []
    for _ in range(3):
        ours = seconds(lambda: train(models, steps, "knots", problem), 1) / steps
        loop = seconds(lambda: train_each(models, problem.x, problem.y[:, None], few), 1) / few
        dense = seconds(lambda: train(models, few, "dense", problem), 1) / few
        rounds.append((loop / ours, dense / ours))
    against_loop, against_dense = map(statistics.median, zip(*rounds, strict=True))
    show(f"knots engine against a loop: {name}", against_loop, at_least=at_least)
    show(f"knots engine against the dense one: {name}", against_dense)


def wall_seconds(models, threads):
    torch.set_num_threads(threads)
    start = time.perf_counter()
    train(models, 3000, "knots")
    return time.perf_counter() - start


if __name__ == "__main__":
    torch.set_num_threads(1)
    for width, hidden in SIZES:
        pair = [kgi.published_network(1, width, hidden, "relu", seed=0, gather=g) for g in (0, 1)]
        train(pair, 1, "knots")  # loads the compiled code
        steps = 2000 if width <= 100 else 500
        compare(f"({width}, {hidden}), from the start", pair, steps)
        compare(f"({width}, {hidden}), after 30,000 steps", train(pair, 30_000, "knots"), steps)
    pair = [kgi.published_network(2, 25, 1, "relu", seed=0, gather=g) for g in (0, 1)]
    compare("the surface at (25, 1), from the start", pair, 500, SURFACE, at_least=5)
    later = train(pair, 5000, "knots", SURFACE)
    compare("the surface at (25, 1), after 5,000 steps", later, 500, SURFACE, at_least=5)
    ten = [kgi.published_network(1, 25, 3, "relu", seed=s, gather=True) for s in range(10)]
    show(
        "knots engine, ten seeds: two threads against one",
        wall_seconds(ten, 1) / wall_seconds(ten, 2),
    )
