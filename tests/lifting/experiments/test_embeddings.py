import pytest
import torch

from nntheory import lifting
from nntheory.lifting.experiments.embeddings import (
    critical_network,
    embedding_traces,
    rounding_level,
)
from nntheory.lifting.experiments.shared import gradient_norm


def test_neighbouring_seeds_share_no_network_and_no_input():
    trials = [critical_network([1, 1, 1], "tanh", k, seed) for seed in (0, 1) for k in range(12)]
    numbers = [part.flatten() for each in trials for part in (each.x, *each.model.parameters())]
    assert len(torch.cat(numbers).unique()) == sum(map(len, numbers))


@pytest.mark.parametrize("share", [-10, 0.3, 10])
@pytest.mark.parametrize("activation", ["tanh", "softplus"])
def test_rounding_explains_an_embeddings_gradient_and_not_a_random_lifts(share, activation):
    narrow = critical_network([2, 2, 2, 2, 1], activation, 0, 0)
    sample = narrow.x, narrow.y
    wide = lifting.compatible_embedding(
        narrow.model, [[0, 1, 0]] * 3, [[share, 1, 1 - share]] * 3, mixing=1.0
    )
    bar = 100 * rounding_level(wide, *sample, seed=0)
    control = lifting.zero_output_lift(narrow.model, [1, 1, 1])
    assert gradient_norm(wide, *sample) < bar < gradient_norm(control, *sample)


def test_the_rounding_level_stays_small_where_the_gradient_is_large():
    narrow = critical_network([2, 2, 1], "tanh", 0, 0)
    assert gradient_norm(narrow.model, narrow.x, narrow.y + 1) > 0.1
    assert 0 < rounding_level(narrow.model, narrow.x, narrow.y + 1, seed=0) < 1e-13


def test_traces_of_the_embeddings():
    narrow = lifting.network([torch.eye(2), [[1.0, 1.0]]])
    assert embedding_traces(torch.tensor([[1.0, 0], [0, 1], [1, 1]])) == 0
    assert embedding_traces(lifting.split_embedding(narrow, 0, 1)[0].weight) == 1
    assert embedding_traces(lifting.null_embedding(narrow, 0)[0].weight) > 0
