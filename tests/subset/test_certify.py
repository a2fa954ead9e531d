import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nntheory import subset
from nntheory.subset import FeedForward, LinearEstimator, LinearRNN, certify
from nntheory.subset._obstruction import best_obstruction
from nntheory.subset._rank import essential

small = st.integers(1, 4)
rnns = st.builds(
    LinearRNN,
    *(small, small, small, st.integers(1, 3), st.integers(1, 6)),
    st.sampled_from(["encoder", "recurrent", "decoder"]),
)
layers = st.lists(small, min_size=2, max_size=4).flatmap(
    lambda widths: st.builds(FeedForward, st.just(widths), small, st.integers(0, len(widths) - 2))
)


def float_rank(task, masks):
    """The rank of a complex-step Jacobian, from the network's output alone."""
    trial, columns = subset.draw(task), [np.zeros(task.d * task.m)]
    for name, mask in masks.items():
        for position in np.argwhere(mask):
            moved = trial.student[name].astype(complex)
            moved[tuple(position)] += 1e-30j
            output = task.output({**trial.student, name: moved}, trial.inputs)
            columns.append(output.imag.ravel() / 1e-30)
    return np.linalg.matrix_rank(np.array(columns), tol=1e-11)


@settings(max_examples=300)
@given(rnns | layers, st.floats(0, 1), st.integers(0, 99))
def test_ranks_and_bounds_agree_with_floating_point(task, density, seed):
    mask = np.random.default_rng(seed).random(task.shape) < density
    result = certify(task, mask, seed=seed)
    assert result.rank == float_rank(task, {task.learned: mask})
    assert result.needed == float_rank(task, {k: np.ones(s) for k, s in task.matrices.items()})
    assert result.rank <= best_obstruction(essential(task), mask).bound
    assert result.needed <= task._ceiling
    assert result.error_probability <= 1e-12
    assert (result.verdict == "zero") == (result.rank < result.needed)
    if result.verdict == "one":
        assert result.proved
        assert subset.match_probability(task, mask, trials=3).matches == 3


@pytest.mark.parametrize(
    ("task", "mask", "expected"),
    [
        (FeedForward([3, 3, 2], 2, 0), "011/100/100", (3, 4, "zero", True)),
        (FeedForward([3, 3, 2], 2, 0), "110/110/000", (4, 4, "one", True)),
        (FeedForward([5, 5, 3], 3, 0), "11000/11000/00110/00110/00001", (8, 9, "zero", False)),
        (LinearEstimator(2, 1, 5), "11", (2, 2, "one", True)),
        (LinearRNN(2, 2, 2, 1, 1), "11/00", (1, 2, "zero", True)),
        (LinearRNN(4, 2, 4, 2, 3), "1111/1111/1111/0000", (10, 12, "zero", True)),
        (LinearRNN(3, 1, 3, 3, 2), "111/111/000", (5, 6, "zero", False)),
        (LinearRNN(3, 1, 1, 2, 3), "111/000/000", (2, 2, "one", True)),
        (LinearRNN(4, 2, 2, 2, 4), "1111/1100/1000/1000", (7, 8, "zero", False)),
        (LinearRNN(2, 1, 1, 2, 2), "10/10", (2, 2, "one", True)),
        (LinearRNN(2, 1, 1, 2, 2), "10/01", (2, 2, "positive", True)),
        (LinearRNN(2, 1, 1, 2, 2), "11/01", (2, 2, "one", True)),
        (LinearRNN(4, 1, 1, 2, 2), "0100/0000/0001/0000", (2, 2, "one", True)),
        (LinearRNN(4, 1, 1, 2, 2), "0100/0010/0000/0000", (2, 2, "positive", True)),
        (LinearRNN(4, 1, 1, 3, 2), "0100/0000/0001/0000", (2, 2, "positive", True)),
        (LinearRNN(2, 1, 1, 2, 2), "00/00", (0, 2, "zero", True)),
    ],
)
def test_known_masks(task, mask, expected):
    result = certify(task, mask)
    assert (result.rank, result.needed, result.verdict, result.proved) == expected


@pytest.mark.parametrize(
    ("widths", "mask", "words", "rows", "columns"),
    [
        ([3, 3, 2], "000/111/100", "row condition", (1,), ()),
        ([3, 3, 2], "011/001/001", "column condition", (), (2,)),
        ([3, 3, 2], "010/010/101", "cross condition", (2,), (1,)),
        ([3, 3, 2], "100/010/001", "frees 3 weights", (), ()),
        ([3, 3, 1, 2], "111/111/111", "No mask can match", (), ()),
    ],
)
def test_a_bad_mask_is_explained(widths, mask, words, rows, columns):
    result = certify(FeedForward(widths, 2, 0), mask)
    assert words in result.reason
    assert (result.rows, result.columns) == (rows, columns)


def test_an_unexplained_deficit_names_the_dependent_weights():
    result = certify(FeedForward([5, 5, 3], 3, 0), "10000/01100/01100/00011/00011")
    assert result.rows == result.columns == (1, 2, 3, 4)
    assert 0 < result.error_probability < 1e-12


def test_many_rows_and_more_weights_than_one_block():
    task = FeedForward([40, 40, 16], 16, 0)
    mask = np.zeros(task.shape, dtype=bool)
    mask[:10], mask[:, :11] = True, True
    result = certify(task, mask)
    assert (result.rank, result.proved) == (16 * 16 - 6 * 5, True)
    assert (result.rows, result.columns) == (tuple(range(10)), tuple(range(11)))


def test_relu_and_oversized_tasks_are_refused():
    with pytest.raises(ValueError, match="match_probability"):
        certify(subset.ShallowReLU(1, 1, 1, 1), "1")
    with pytest.raises(ValueError, match="at most 4096 equations"):
        certify(LinearEstimator(100, 100, 100), np.ones((100, 100)))
