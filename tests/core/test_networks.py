import pytest
import torch
from torch import nn

from nntheory.core.devices import resolve_device
from nntheory.core.networks import evaluating, mlp


def test_a_seed_fixes_the_network_and_leaves_global_state_alone():
    before = torch.get_rng_state()
    first, again, other = (mlp([2, 3, 1], seed=seed)[0].weight for seed in (0, 0, 1))
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert torch.equal(torch.get_rng_state(), before)


def test_evaluating_restores_mixed_modes_after_an_error():
    model = mlp([2, 3, 1], seed=0)
    model[0].eval()
    with pytest.raises(KeyError), evaluating(model):
        assert not any(module.training for module in model.modules())
        raise KeyError
    assert [module.training for module in model] == [False, True, True]


def test_unknown_names_are_refused():
    with pytest.raises(ValueError, match="choose one of relu"):
        mlp([2, 3, 1], "rellu", seed=0)
    with pytest.raises(ValueError, match="not a device"):
        resolve_device("gpu")
    with pytest.raises(ValueError, match="is absent"):
        resolve_device("cuda:99")


def test_an_mlp_normalises_before_each_activation_and_drops_out_after_it():
    model, plain = mlp([2, 3, 1], seed=0, norm="batch", dropout=0.1), mlp([2, 3, 1], seed=0)
    kinds = [nn.Linear, nn.BatchNorm1d, nn.ReLU, nn.Dropout, nn.Linear]
    assert [type(module) for module in model] == kinds
    assert torch.equal(model[-1].weight, plain[-1].weight)
    with pytest.raises(ValueError, match="batch or layer"):
        mlp([2, 3, 1], seed=0, norm="group")
