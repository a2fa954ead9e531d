import math

import numpy as np
import pytest
import torch
from scipy.special import ndtr

from nntheory.neural_ode import limit_kernels
from nntheory.neural_ode.experiments.kernels import (
    distance_from_normal,
    finite_kernels,
    output_variances,
    relative_error,
    untied_kernels,
)


def test_the_distance_between_two_normals():
    crossing = math.sqrt(8 * math.log(2) / 3)  # where the densities of N(0, 1) and N(0, 4) meet
    found = distance_from_normal(np.array([12.0]), 3)
    assert found == pytest.approx(ndtr(crossing) - ndtr(crossing / 2), abs=1e-5)


def test_tied_and_untied_kernels_agree_at_depth_one_only(x):
    for depth in (1, 2):
        untied = untied_kernels(x, activation="softplus", depth=depth)
        tied = limit_kernels(x, activation="softplus", depth=depth)
        assert torch.allclose(untied.ntk, tied.ntk) == (depth == 1)


def test_finite_networks_average_to_the_limit(pair):
    limit = limit_kernels(pair, activation="erf")
    settings = {"activation": "erf", "seed": 0}
    nngp, ntk = finite_kernels(pair, widths=[256], depths=[None], repeats=20, **settings)[None]
    assert relative_error(nngp.mean(dim=0), limit.nngp) < 0.05
    assert relative_error(ntk.mean(dim=0), limit.ntk) < 0.05
    variances = output_variances(pair, width=128, networks=30, **settings)
    assert variances.mean() == pytest.approx(limit.nngp[0, 0].item(), rel=0.05)
