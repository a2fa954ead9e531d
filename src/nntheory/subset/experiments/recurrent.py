"""The chapter `subset/recurrent`: Theorem 3.5 on many shapes, its construction on many trials."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from nntheory.core.progress import track
from nntheory.core.seeds import derive
from nntheory.subset._certify import Certificate, certify
from nntheory.subset._construction import construct, two_steps
from nntheory.subset._fields import FLOATS, RATIONALS, Array, SingularError
from nntheory.subset._masks import Mask, as_mask, row_mask, spread_mask
from nntheory.subset._networks import LinearRNN
from nntheory.subset._rank import point
from nntheory.subset._trials import draw, in_rationals, mismatch


@dataclass(frozen=True)
class ShapeResult:
    """One shape, with a random mask of Theorem 3.5's form.

    `singular_step` is the step of the construction that fails at a random point, or 0.
    `degenerate_step` is the same for a student whose first input (by rows) or output (by columns)
    is disconnected.
    """

    task: LinearRNN
    certificate: Certificate
    singular_step: int
    degenerate_step: int


def _singular_step(task: LinearRNN, mask: Array, by: str, seed: int, disconnect: bool) -> int:
    """Return the step of the construction that is singular at a random point, or 0."""
    sample = point(task, seed, 0)
    B, D = sample.trial.student["B"].copy(), sample.trial.student["D"].copy()
    if disconnect:
        (B[:, 0] if by == "rows" else D[0]).fill(0)
    trial = replace(sample.trial, student={**sample.trial.student, "B": B, "D": D})
    try:
        two_steps(task, mask, trial, sample.field, by)
    except SingularError as error:
        return 1 if str(error).startswith("step 1") else 2
    return 0


def survey_shapes(by: str, steps: int, inputs: int, outputs: int, seed: int) -> list[ShapeResult]:
    """Try each shape with T, b and d up to these limits, m ≤ Tb, and dm filling whole lines.

    The network has one hidden unit more than the mask and the outputs call for.
    """
    generator, results = np.random.default_rng(derive(seed, "masks", by)), []
    sizes = list(product(*(range(1, limit + 1) for limit in (steps, inputs, outputs))))
    for T, b, d in track(sizes, f"shapes by {by}"):
        size = T * (b if by == "rows" else d)
        for m in (m for m in range(1, T * b + 1) if d * m % size == 0):
            lines = d * m // size
            task = LinearRNN(max(size, d, lines) + 1, b, d, T, m)
            mask = spread_mask(task.shape, d * m, lines, seed=generator)
            mask = mask if by == "rows" else mask.T
            stops = [_singular_step(task, mask, by, seed, cut) for cut in (False, True)]
            results.append(ShapeResult(task, certify(task, mask, seed=seed), *stops))
    return results


def verdict_with_a_weight_moved(task: LinearRNN, by: str, seed: int) -> str:
    """Certify dm weights in whole lines, after one of them has moved to a line that had none."""
    size = task.T * (task.b if by == "rows" else task.d)
    mask = row_mask(task.shape, task.d * task.m // size, size)
    mask[0, 0], mask[-1, 0] = False, True
    return certify(task, mask if by == "rows" else mask.T, seed=seed).verdict


def residuals_one_row_short(task: LinearRNN, trials: int, seed: int) -> Array:
    """Return each trial's relative residual, in rationals, with d − 1 whole rows and m = Tb.

    The construction then fits every output but the last.
    """
    fewer, residuals = replace(task, d=task.d - 1), []
    mask, batch = row_mask(task.shape, fewer.d, task.T * task.b), draw(task, trials, seed=seed)
    for k in track(range(trials), "trial"):
        trial = batch[k]
        student = {**trial.student, "D": trial.student["D"][:-1]}
        built = construct(fewer, mask, student, trial.inputs, trial.target[:-1], exact=True)
        W = RATIONALS.array(built.weights["W"])
        residuals.append(mismatch(task, in_rationals(task, trial), W))
    return np.array(residuals)


def construction_residuals(task: LinearRNN, mask: Mask, trials: int, seed: int) -> dict[str, Array]:
    """Run `construct` on the same trials in floats and in rationals.

    For each trial this gives the relative residual in "floats" and in "rationals", the "largest"
    weight, and whether step 1's states are the network's own "after" step 2 and "before" it.
    """
    batch, free, rows = draw(task, trials, seed=seed), as_mask(mask, task.shape), []
    for k in track(range(trials), "trial"):
        problem = batch[k].student, batch[k].inputs, batch[k].target
        # Not through `construct`, which would refuse the worst of the rounded solutions.
        rounded = mismatch(task, batch[k], two_steps(task, free, batch[k], FLOATS, "rows")[0])
        exact = construct(task, mask, *problem, by="rows", exact=True)
        B, states = RATIONALS.array(exact.weights["B"]), RATIONALS.array(exact.states)
        earlier = np.hstack([B, states[:, : -task.b]])
        agree = [
            bool((RATIONALS.array(W) @ earlier == states).all())
            for W in (exact.weights["W"], problem[0]["W"])
        ]
        rows.append((rounded, exact.residual, float(abs(exact.weights["W"]).max()), *agree))
    names = "floats", "rationals", "largest", "after", "before"
    return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))
