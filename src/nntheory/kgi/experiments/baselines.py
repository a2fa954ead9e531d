"""For the chapter "Against stronger baselines": the rivals, and the knots they start with."""

from dataclasses import replace

import numpy as np

from nntheory.kgi import knots
from nntheory.kgi.experiments.shared import Outcome, Problem, Recipe


def rivals_of(baseline: Recipe) -> dict[str, Recipe]:
    """Return the six methods that KGI is compared with, all in the architecture of `baseline`."""
    return {
        "PyTorch default": replace(baseline, start="default"),
        "Authors' baseline": baseline,
        "He": replace(baseline, start="he"),
        "LSUV": replace(baseline, start="lsuv"),
        "Centred input": replace(baseline, centred=True),
        "BatchNorm": replace(baseline, norm="batch"),
    }


def starting_knots(problem: Problem, recipe: Recipe, outcome: Outcome) -> float:
    """Return the mean number of knots on the curve's domain, in the snapshot before training."""
    ends = recipe.inputs(problem.x[[0, -1]])
    samples = 300 if recipe.activation in ("gelu", "tanh") else None
    models = outcome.snapshots[0].models
    return float(np.mean([len(knots(model, *ends, samples=samples)) for model in models]))
