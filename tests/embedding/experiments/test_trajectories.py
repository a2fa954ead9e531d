import torch

from nntheory.embedding.experiments import trajectories


def test_a_table_is_standardised_even_with_a_constant_column():
    x = torch.tensor([[1000.0, 7], [3000, 7]], dtype=torch.float64)
    assert trajectories.table_mlp(x, torch.tensor([1.0, -1])).x.tolist() == [[-1, 0], [1, 0]]
