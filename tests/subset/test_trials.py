import numpy as np
import pytest

from nntheory.subset import LinearRNN, draw


def test_weights_have_variance_one_over_fan_in_and_the_teacher_is_independent():
    batch = draw(LinearRNN(5, 2, 3, 2, 4), 4000)
    for name, fan_in in {"W": 5, "B": 2, "D": 5}.items():
        assert batch.student[name].var() == pytest.approx(1 / fan_in, rel=0.03)
        assert abs((batch.student[name] * batch.teacher[name]).mean() * fan_in) < 0.03
    assert batch.inputs.var() == pytest.approx(1, rel=0.03)


def test_chunks_continue_one_stream():
    task, generator = LinearRNN(3, 1, 2, 2, 2), np.random.default_rng(5)
    chunks = [draw(task, size, seed=generator).target for size in (2, 5)]
    assert np.array_equal(np.concatenate(chunks), draw(task, 7, seed=5).target)
