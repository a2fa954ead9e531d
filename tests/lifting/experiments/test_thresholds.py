import math

import pytest
import torch

from nntheory.lifting import experiments as ex


@pytest.mark.parametrize(
    ("widths", "distinct", "expected"),
    [
        ([1, 3, 1], 1, (7, 8)),
        ([2, 1, 1], 3, (4, 7)),
        ([2, 2, 2, 1], 1, (11, 14)),
        ([2, 2, 2, 2], 1, (7, 9)),
    ],
)
def test_measured_thresholds(widths, distinct, expected):
    narrow, x = ex.random_network(widths, seed=0), ex.random_inputs(16, widths[0], 0)
    found = ex.measured_thresholds(narrow, x, distinct=distinct)
    assert [(n.low, n.high) for n in found] == [(n, n) for n in expected]
    assert distinct > 1 or ex.stated_thresholds(widths) == expected


def test_a_short_sample_gives_only_a_lower_bound():
    _, saddle = ex.measured_thresholds(ex.tanh_network(1, 1), ex.random_inputs(3, 1, 0))
    assert (saddle.low, saddle.high) == (4, math.inf)


def test_a_tables_faults_become_hypotheses():
    _, hypotheses = ex.usable_inputs(torch.tensor([[1.0], [2.0], [1.0]]), 1)
    broken = " ".join(name for name, holds in hypotheses.items() if not holds)
    assert "N + 2 = 4" in broken and "rows 0 and 2 are equal" in broken
    rows, hypotheses = ex.usable_inputs(1e6 * ex.random_inputs(50, 2, 0), 2)
    assert all(hypotheses.values()) and len(rows) == 9 and rows.abs().max() < 4
