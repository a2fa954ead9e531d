import numpy as np
import pytest

from nntheory.subset import FeedForward, LinearEstimator, LinearRNN, ShallowReLU, draw
from nntheory.subset._fields import FLOATS


def test_rnn_output_is_the_sum_over_powers():
    task = LinearRNN(4, 2, 3, 3, 5)
    trial = draw(task)
    W, B, D = (trial.teacher[name] for name in "WBD")
    terms = (D @ np.linalg.matrix_power(W, t) @ B @ X for t, X in enumerate(trial.inputs, 1))
    np.testing.assert_allclose(trial.target, sum(terms))


def test_feedforward_and_relu_outputs():
    trial = draw(FeedForward([3, 4, 2], 5, 1))
    np.testing.assert_allclose(
        trial.target, trial.teacher["W1"] @ trial.teacher["W0"] @ trial.inputs
    )
    weights = {"W": np.array([[1.0], [-1.0]]), "D": np.array([[2.0, 3.0]])}
    assert ShallowReLU(2, 1, 1, 2).output(weights, np.array([[1.0, -2.0]])).tolist() == [[2, 6]]


@pytest.mark.parametrize(
    "task", [LinearRNN(3, 2, 2, 3, 4), FeedForward([3, 4, 2, 3], 2, 1), LinearEstimator(3, 2, 2)]
)
def test_factors_give_the_complex_step_derivative(task):
    trial = draw(task)
    for name, shape in task.matrices.items():
        change = np.random.default_rng(1).normal(size=shape)
        moved = {**trial.student, name: trial.student[name] + 1e-30j * change}
        left, right = task._factors(trial.student, trial.inputs, name, FLOATS)
        expected = task.output(moved, trial.inputs).imag / 1e-30
        np.testing.assert_allclose((left @ change @ right).sum(axis=0), expected)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: LinearRNN(0, 1, 1, 1, 1), "n must be"),
        (lambda: LinearRNN(2, 1, 1, 1.5, 1), "T must be"),
        (lambda: LinearRNN(2, 1, 1, 1, 1, learn="all"), "learn must be"),
        (lambda: LinearRNN(10_000, 1, 1, 1, 1), "limit"),
        (lambda: FeedForward([3], 1, 0), "widths"),
        (lambda: FeedForward([3, 0], 1, 0), "each width"),
        (lambda: FeedForward([3, 3], 1, 1), "layer must be a whole number from 0 to 0"),
        (lambda: ShallowReLU(2, 2, 2, True), "m must be"),
    ],
)
def test_bad_sizes_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()
