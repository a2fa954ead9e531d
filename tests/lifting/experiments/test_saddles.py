import math

import pytest
import torch

from nntheory.lifting.experiments.saddles import escape_time, share_critical, strict_saddle


def test_escape_from_a_strict_saddle_takes_the_logarithm_over_the_eigenvalue():
    direction = torch.tensor([0.0, 1, 0, 0], dtype=torch.float64)
    far, near = (escape_time(strict_saddle(), direction, d, 0.05) for d in (1e-6, 1e-7))
    assert near - far == pytest.approx(math.log(10) / 0.06544114, rel=1e-3)


def test_only_the_roots_of_phi_count_as_critical():
    assert share_critical(strict_saddle(), torch.tensor([0.5, 0.75, 1, 2])) == 0.5
