import math

import pytest
import torch

from nntheory import lifting
from nntheory.lifting import experiments as ex


@pytest.mark.parametrize("make", [ex.strict_saddle, ex.lifted_minimum])
def test_minors_agree_with_autograds_hessian(make):
    example = make()

    def loss(theta):
        return ((torch.tanh(example.x * theta[1::2]) @ theta[::2] - example.y[:, 0]) ** 2).sum()

    theta = torch.stack([example.model[2].weight[0], example.model[0].weight[:, 0]], 1).flatten()
    hessian = torch.autograd.functional.hessian(loss, theta.detach())
    expected = [hessian[:k, :k].det().item() for k in range(1, 5)]
    minors = ex.hessian_minors(example, range(4))
    assert [minor.value for minor in minors] == pytest.approx(expected, abs=1e-11)


def test_loss_change_is_the_change_in_loss():
    saddle = ex.strict_saddle()
    before, after = (((m.model(m.x) - m.y) ** 2).sum() for m in (saddle, saddle.at(1, 1, 0.25, 2)))
    w, a = torch.tensor([2, 0.25], dtype=torch.float64)
    torch.testing.assert_close(ex.loss_change(saddle, w, a), after - before)


def test_traces_of_the_embeddings():
    narrow = lifting.network([torch.eye(2), [[1.0, 1.0]]])
    assert ex.embedding_traces(torch.tensor([[1.0, 0], [0, 1], [1, 1]])) == 0
    assert ex.embedding_traces(lifting.split_embedding(narrow, 0, 1)[0].weight) == 1
    assert ex.embedding_traces(lifting.null_embedding(narrow, 0)[0].weight) > 0


def test_escape_from_a_strict_saddle_takes_the_logarithm_over_the_eigenvalue():
    direction = torch.tensor([0.0, 1, 0, 0], dtype=torch.float64)
    far, near = (ex.escape_time(ex.strict_saddle(), direction, d, 0.05) for d in (1e-6, 1e-7))
    assert near - far == pytest.approx(math.log(10) / 0.06544114, rel=1e-3)
