import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from nntheory.core.networks import mlp
from nntheory.embedding import SplitMap
from nntheory.embedding.twins import Batches, exponential_loss, growth_rates, train_twins

NARROW = mlp([2, 3, 1], "leaky_relu", seed=0, bias=False)
SPLIT = SplitMap.between(NARROW, "0", "2", [0.6, 0.8])
X = torch.tensor([[1.0, 2], [-3, 1], [2, -2], [0, 1]], dtype=torch.float64)
Y = torch.tensor([1.0, -1, 1, -1], dtype=torch.float64)
OPTIONS = {"steps": 3, "learning_rate": 0.1, "keep_paths": True}
PLAIN = train_twins(NARROW, SPLIT, X, Y, engine="autograd", **OPTIONS)


def test_an_awkward_model_trains_like_the_plain_one(awkward):
    case = awkward(nn.LeakyReLU)
    options = {"loss": cross_entropy, "batches": Batches(5), **OPTIONS}
    y = torch.arange(12) % 2
    # Hugging Face's layer is transposed, which `between` does not know, so its map is the identity.
    layers = case.name("a"), case.name("b"), [0.6, 0.8]
    embed = SplitMap(()) if case.kind == "conv1d" else SplitMap.between(case.model, *layers)
    run = train_twins(case.model, embed, case.x, y, **options)
    plain = train_twins(case.plain, SplitMap(()), case.x, y, **options)
    assert run.gap < 1e-6
    bar = 0.01 if case.kind == "weight_normed" else 1e-6  # it descends in other coordinates
    assert run.wide_losses == pytest.approx(plain.narrow_losses, abs=bar)
    case.assert_untouched()


def test_every_form_of_data_gives_the_same_run(form):
    for x, y in (X, Y), (X.long(), Y.long()):
        run = train_twins(NARROW, SPLIT, form(x), form(y), engine="autograd", **OPTIONS)
        np.testing.assert_array_equal(run.wide_path, PLAIN.wide_path)
        assert np.array_equal(growth_rates(NARROW, form(x), form(y)), growth_rates(NARROW, X, Y))
    assert exponential_loss(form(Y), form(Y)).item() == pytest.approx(np.exp(-1))


def test_what_holds_no_numbers_is_refused_by_name(unusable):
    for name, data in ("x", (unusable, Y)), ("y", (X, unusable)):
        with pytest.raises(ValueError, match=rf"\b{name}\b"):
            train_twins(NARROW, SPLIT, *data, **OPTIONS)
        with pytest.raises(ValueError, match=rf"\b{name}\b"):
            growth_rates(NARROW, *data)


def test_several_arguments_are_batched_together():
    class TwoColumns(nn.Sequential):
        def forward(self, left, right, gain=1):
            return gain * super().forward(torch.stack([left, right], dim=1))

    model, options = TwoColumns(*NARROW), {"engine": "autograd", "steps": 1e1, "learning_rate": 0.1}
    plain = train_twins(NARROW, SPLIT, X, Y, batches=Batches(3), **options)
    for x in tuple(X.T), {"right": X[:, 1].numpy(), "left": X[:, 0], "gain": torch.ones(())}:
        run = train_twins(model, SPLIT, x, Y, batches=Batches(3.0), **options)
        np.testing.assert_array_equal(run.wide_losses, plain.wide_losses)


def test_a_loss_that_reads_the_weights_reads_each_twins_own():
    def decayed(outputs, y):
        return exponential_loss(outputs, y) + sum(p.square().sum() for p in NARROW.parameters()) / 4

    run = train_twins(NARROW, SPLIT, X, Y, loss=decayed, **OPTIONS)
    wide = SPLIT.widen(NARROW)
    optimiser = torch.optim.SGD(wide.parameters(), 0.1, weight_decay=0.5)
    for _ in range(3):
        optimiser.zero_grad()
        exponential_loss(wide(X), Y).backward()
        optimiser.step()
    torch.testing.assert_close(run.wide.state_dict(), wide.state_dict(), rtol=0, atol=1e-14)
    assert run.gap < 1e-14
    with pytest.raises(ValueError, match="reads a model's weights"):
        train_twins(NARROW, SPLIT, X, Y, loss=decayed, wide=wide, **OPTIONS)


def test_a_gradient_hook_is_not_compiled_away():
    model = copy.deepcopy(NARROW)
    model[2].weight.register_hook(torch.zeros_like)
    run = train_twins(model, SplitMap(()), X, Y, **OPTIONS)
    assert torch.equal(run.narrow[2].weight, model[2].weight)
    assert not torch.equal(run.narrow[0].weight, model[0].weight)


def test_twins_train_inside_inference_mode():
    with torch.inference_mode():
        run = train_twins(NARROW, SPLIT, X + 0, Y + 0, engine="autograd", **OPTIONS)
    np.testing.assert_array_equal(run.wide_path, PLAIN.wide_path)
