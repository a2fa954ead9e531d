from itertools import combinations

import numpy as np
import pytest
import torch

from nntheory import lifting
from nntheory.core.errors import BadInput
from nntheory.lifting.experiments.shared import (
    gradient_norm,
    is_sample_dependent,
    random_inputs,
    random_network,
)
from nntheory.lifting.experiments.thresholds import (
    crowded_rows,
    random_thresholds,
    special_lift,
    special_position,
    usable_inputs,
)
from nntheory.runner.inputs import check_inputs
from nntheory.runner.notebooks import find_notebook


def test_a_special_neuron_needs_one_sample_fewer():
    narrow = random_network([2, 2, 1], seed=0)
    lift = special_lift(narrow, random_inputs(7, 2, 0), 0)
    assert gradient_norm(lift.model, lift.x, lift.y) < 1e-12
    assert is_sample_dependent(narrow, lift.model, random_inputs(7, 2, 1))


@pytest.mark.parametrize(
    ("last", "fault"),
    [(1.0, "rows 0 and 2 are equal"), (-1.0, "rows 0 and 2 are opposite"), (0.0, "row 2 is zero")],
)
def test_a_tables_faults_become_hypotheses(last, fault):
    _, hypotheses = usable_inputs(torch.tensor([[1.0], [2.0], [last]]), 1)
    broken = " ".join(name for name, holds in hypotheses.items() if not holds)
    assert "N + 2 = 4" in broken and fault in broken


def test_large_inputs_are_scaled_and_a_repeat_beyond_the_threshold_is_harmless():
    x = 1e6 * random_inputs(50, 2, 0)
    x[8] = x[0]
    rows, hypotheses = usable_inputs(x, 2)
    assert all(hypotheses.values()) and len(rows) == 9 and rows.abs().max() < 4


def test_a_zero_column_is_named_and_lowers_the_thresholds():
    x = random_inputs(20, 3, 0)
    assert special_position(x, [1, 2], "abc") == ""
    x[:12, 1] = 0
    assert special_position(x, [2], "abc") == "in rows 0 to 6 (counting from 0), column `b` is zero"
    assert [n.value for n in random_thresholds(x, 2, "tanh", 0)] == [7, 8]


def test_a_repeated_column_and_one_that_is_seldom_used_are_named():
    x = random_inputs(20, 3, 0)
    x[:, 2] = -2 * x[:, 0]
    assert "column `c` is a linear combination" in special_position(x, [1], "abc")
    x[:, 2] = torch.arange(20) == 3
    assert special_position(x, [1], "abc") == ""
    assert special_position(x, [1, 2], "abc").startswith("in rows 0, 1, 2, 4, 5, 6, 7 ")


@pytest.mark.parametrize(("dimension", "width"), [(2, 1), (2, 2), (3, 1), (3, 2)])
def test_crowded_rows_agree_with_a_search_of_every_subset(dimension, width):
    random, size, outcomes = np.random.default_rng(0), (dimension + 1) * width, set()
    subsets = [list(s) for k in range(1, size + 1) for s in combinations(range(size), k)]
    for _ in range(30):
        x = random.integers(-2, 3, (size, dimension)) * (random.random((size, dimension)) < 0.6) / 2
        crowded = [s for s in subsets if len(s) > (np.linalg.matrix_rank(x[s]) + 1) * width]
        found = crowded_rows(torch.from_numpy(x), width)
        assert found in crowded if crowded else found == []
        outcomes.add(bool(found))
    assert outcomes == {True, False}


def test_thresholds_on_sparse_inputs_agree_with_autograds_ranks(autograd_jacobian):
    x = random_inputs(12, 3, 0)
    x[:, 2] = torch.arange(12) == 3
    idle = [[0.7, -0.4, 0.9], [-1.1, 0.6, 0.3]]
    narrow = random_network([3, 2, 1], seed=0)
    models = [narrow, *(lifting.zero_output_lift(narrow, [idle[:k]]) for k in (1, 2))]
    jacobians = [autograd_jacobian(model, x) for model in models]
    ranks = np.array([[np.linalg.matrix_rank(j[:, :n]) for n in range(1, 13)] for j in jacobians])
    expected = 1 + (np.diff(ranks, axis=0) > 0).argmax(axis=1)
    found = random_thresholds(x, 2, "tanh", 0)
    assert [(n.low, n.high) for n in found] == [(n, n) for n in expected] == [(8, 8), (9, 9)]


def test_the_chapter_refuses_a_table_with_fewer_than_n_plus_two_rows(tmp_path):
    notebook, path = find_notebook("lifting/thresholds"), tmp_path / "short.csv"
    np.savetxt(path, random_inputs(8, 3, 0), delimiter=",")
    check_inputs(notebook, notebook.resolve({"data": str(path), "widths": [2]}))
    with pytest.raises(BadInput, match=r"8 rows"):
        check_inputs(notebook, notebook.resolve({"data": str(path), "widths": [3]}))
