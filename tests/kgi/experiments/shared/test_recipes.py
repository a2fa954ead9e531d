from dataclasses import replace

import pytest
import torch

from nntheory.kgi.experiments.shared import Recipe

X = torch.linspace(0, 1, 50, dtype=torch.float64)[:, None]
SMALL = Recipe(width=6, depth=2)


def test_kgi_starts_from_the_baselines_parameters_and_the_control_does_not():
    weights = [
        replace(SMALL, **options).build(X, 3)[2].weight
        for options in ({}, {"mode": "bias"}, {"other_seeds": True})
    ]
    assert weights[0].equal(weights[1])
    assert not weights[0].equal(weights[2])


def test_lsuv_gives_orthogonal_layers_of_unit_variance():
    model = replace(SMALL, start="lsuv").build(X, 0)
    assert [model[:end](X).var().item() for end in (1, 3, 5)] == pytest.approx([1, 1, 1])
    gram = model[2].weight @ model[2].weight.T
    torch.testing.assert_close(gram / gram[0, 0], torch.eye(6, dtype=torch.float64))
