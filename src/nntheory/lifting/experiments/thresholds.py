"""The chapter "How many samples does it take?": the map of thresholds, and what moves them."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import torch
from flint import nmod_mat
from torch import Tensor, nn

from nntheory.core.seeds import derive
from nntheory.core.statistics import Estimate
from nntheory.lifting._balls import MAX_BITS, balls, independent_columns
from nntheory.lifting._balls import Polynomial as Polynomial
from nntheory.lifting._jacobian import MAX_ENTRIES
from nntheory.lifting._network import HypothesisError, check_inputs, network
from nntheory.lifting._rank import Rank, jacobian_rank
from nntheory.lifting._roots import find_lifts
from nntheory.lifting._targets import critical_targets
from nntheory.lifting.experiments.shared import Example, measured_thresholds, random_network

_PRIME = 2**61 - 1


def random_thresholds(
    x: Tensor, width: int, activation: str, seed: int, max_bits: int = MAX_BITS
) -> tuple[Estimate, Estimate]:
    """Draw a network of this width, and find its two thresholds among the first N + 3 inputs."""
    narrow = random_network([x.shape[1], width, 1], activation, seed=derive(seed, "network"))
    rows = x[: (x.shape[1] + 1) * width + 3]
    return measured_thresholds(narrow, rows, seed=derive(seed, "lift"), max_bits=max_bits)


def usable_inputs(x: Tensor, width: int) -> tuple[Tensor, dict[str, bool]]:
    """Return the rows of a table that the thresholds up to `width` need, and their hypotheses.

    The rows are scaled by a power of two, which is exact, so that tanh does not saturate.
    """
    size = (x.shape[1] + 1) * width
    rows = x[: size + 3]
    affordable = (size + 2 * x.shape[1] + 2) * len(rows) <= MAX_ENTRIES // 10
    hypotheses = {
        f"there are N + 2 = {size + 2} inputs or more (found {len(x)})": len(x) >= size + 2,
        f"the map is small enough for exact ranks (N = {size}, limit about 300)": affordable,
    }
    generic = "the inputs are non-zero and distinct up to sign"
    try:
        check_inputs(rows[: size + 2])
        hypotheses[generic] = True
    except HypothesisError as error:
        hypotheses[f"{generic}; but {str(error).split(';')[0]}"] = False
    exponent = math.frexp(float(rows.abs().max()) * math.sqrt(x.shape[1]))[1]
    return rows[: None if affordable else 3] * 2.0 ** (2 - exponent), hypotheses


def crowded_rows(x: Tensor, width: int) -> list[int]:
    """Return more than (r + 1)·width of the first N rows that span only r dimensions, or none.

    On such rows the network acts as one with r inputs, so the columns of M are dependent whatever
    the weights. They are found without σ: give M random numbers in place of σ and σ′, and read
    the support of a vector in its kernel, modulo a prime. Then their span is counted exactly.

    >>> crowded_rows(torch.tensor([[1.0, 0], [2, 0], [3, 0]]), 1)
    [0, 1, 2]
    """
    rows = x[: (x.shape[1] + 1) * width]
    random = np.random.default_rng(0)
    columns = []
    for row in rows.tolist():
        entries = [
            top * pow(bottom, -1, _PRIME) for top, bottom in map(float.as_integer_ratio, row)
        ]
        neurons = random.integers(1, _PRIME, (width, 2)).tolist()
        columns.append(
            [v for value, slope in neurons for v in (value, *(slope * e for e in entries))]
        )
    kernel, nullity = nmod_mat(columns, _PRIME).transpose().nullspace()
    support = [i for i in range(len(rows)) if nullity and int(kernel[i, 0])]
    span = len(independent_columns(balls(rows[support])))
    return support if len(support) > (span + 1) * width else []


def _first_few(names: Sequence[object]) -> str:
    """List up to eight names, and count the rest."""
    rest = f" and {len(names) - 8} more" if len(names) > 8 else ""
    return ", ".join(map(str, names[:8])) + rest


def special_position(x: Tensor, widths: Sequence[int], columns: Sequence[str]) -> str:
    """Name rows that are crowded for one of the widths, and the columns to blame; or return ""."""
    rows = next(filter(None, (crowded_rows(x, width) for width in sorted(widths))), None)
    if rows is None:
        return ""
    basis = independent_columns(balls(x[rows]))
    lost = {name: bool(x[rows, j].any()) for j, name in enumerate(columns) if j not in basis}
    faults = []
    for dependent, fault in enumerate(("zero", "a linear combination of earlier columns")):
        if names := [repr(name) for name in lost if lost[name] == dependent]:
            subject = "each of the columns" if len(names) > 1 else "column"
            faults.append(f"{subject} {_first_few(names)} is {fault}")
    where = f"{rows[0]} to {rows[-1]}" if rows[-1] - rows[0] == len(rows) - 1 else _first_few(rows)
    return f"in rows {where} (counting from 0), {', and '.join(faults)}"


def conditioning(width: int) -> tuple[float, int, Rank]:
    """Return σ_min/σ_max and the rank of M′ in float64, and its proved rank.

    M′ is square, with 2·width + 1 rows: one input, tanh, and evenly spread weights and inputs.
    """
    w = torch.linspace(0.3, 1.5, width + 1, dtype=torch.float64)
    x = torch.linspace(0.2, 2.0, 2 * width + 1, dtype=torch.float64)
    value = torch.tanh(torch.outer(w, x))
    jacobian = torch.cat([value, (x * (1 - value**2))[:-1]]).numpy()
    singular = np.linalg.svd(jacobian, compute_uv=False)
    wide = network([w[:, None], [[1.0] * width + [0.0]]])
    proved = jacobian_rank(wide, x)
    return float(singular[-1] / singular[0]), int(np.linalg.matrix_rank(jacobian)), proved


def special_lift(narrow: nn.Module, x: Tensor, seed: int) -> Example:
    """Make `narrow` critical on `x`, then put the new neuron at a root of φ.

    Up to 100 random segments are searched for a root; with two inputs or more, most cross one.
    """
    y = critical_targets(narrow, x, seed=derive(seed, "residual"))
    random = np.random.default_rng(derive(seed, "segments"))
    for _ in range(100):
        start, end = random.normal(size=(2, x.shape[1]))
        with suppress(HypothesisError):  # φ may be too small to see on a short segment
            for lift in find_lifts(narrow, x, y, start, end):
                if not lift.multiple:
                    return Example(lift.model, x, y)
    raise HypothesisError("no segment crossed a root of φ; use two inputs or more")
