import copy
import io
import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F

from nntheory.core.networks import mlp, seeded
from nntheory.embedding import split

C = [0.6, 0.8]
L, Seq = nn.Linear, nn.Sequential


def assert_same(first, second, tolerance=1e-12):
    torch.testing.assert_close(first, second, atol=tolerance, rtol=tolerance)


def path_error(narrow, result, x):
    for model in narrow, result.model:
        parameters = list(model.train().parameters())
        with seeded(0):
            for _ in range(3):
                loss = (model(x) - 1).sin().mean()
                gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
                with torch.no_grad():
                    for parameter, gradient in zip(parameters, gradients, strict=True):
                        parameter -= 0.1 * gradient
    expected = result.map(dict(narrow.named_parameters()))
    return max((p - expected[name]).abs().max() for name, p in result.model.named_parameters())


def test_function_is_kept_and_the_path_is_as_reported(case):
    before = copy.deepcopy(case.model.state_dict())
    weight = case.model.get_submodule(case.layer).weight
    units = [0, 2] if len(weight) > 2 else 0
    result = split(case.model, case.layer, units, [2 / 7, 3 / 7, 6 / 7], example_input=case.x)
    assert_same(case.model.state_dict(), before, 0)
    assert result.model.get_submodule(case.layer).weight.numel() > weight.numel()
    for x in case.x, 3 * torch.randn_like(case.x):
        assert_same(result.model(x), case.model(x))
    assert result.keeps_path == case.keeps_path == (not result.reasons)
    if not any("dropout" in reason for reason in result.reasons):
        assert_same(result.model.train()(case.x), case.model.train()(case.x), 1e-10)
    error = path_error(case.model, result, case.x)
    assert error < 1e-12 if case.keeps_path else error > 1e-8


def test_closed_form():
    model = mlp([2, 3, 1], seed=0)
    wide = split(model, "0", 1, C, example_input=torch.ones(1, 2).double()).model
    embed = torch.tensor([[1, 0, 0], [0, 0.6, 0], [0, 0.8, 0], [0, 0, 1]], dtype=torch.float64)
    assert_same(wide[0].weight, embed @ model[0].weight)
    assert_same(wide[0].bias, embed @ model[0].bias)
    assert_same(wide[2].weight, model[2].weight @ embed.T)
    assert (wide[0].out_features, wide[2].in_features) == (4, 4)


@settings(max_examples=20, deadline=None)
@given(
    widths=st.lists(st.integers(1, 4), min_size=3, max_size=5),
    shares=st.lists(st.sampled_from([0, 0.01, 0.5, 1, 3]), min_size=1, max_size=4).filter(any),
    data=st.data(),
)
def test_composed_splits_are_isometries_that_keep_the_function(widths, shares, data):
    model, x = mlp(widths, "leaky_relu", seed=0), torch.randn(6, widths[0]).double()
    results, wide = [], model
    for _ in range(2):
        layer = 2 * data.draw(st.integers(0, len(widths) - 3))
        units = data.draw(st.sets(st.integers(0, wide[layer].out_features - 1), min_size=1))
        shares = np.array(shares) / math.hypot(*shares)
        results.append(split(wide, str(layer), units, shares, example_input=x))
        wide = results[-1].model
    composed = results[1].map @ results[0].map
    assert_same(wide(x), model(x))
    assert_same(composed(model.state_dict()), dict(wide.state_dict()))
    assert_same(composed.transpose(wide.state_dict()), dict(model.state_dict()))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_copy_keeps_type_modes_and_frozen_parameters_and_can_be_saved(dtype):
    def build(width):
        return Seq(L(3, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Dropout(), L(width, 2)).to(
            dtype
        )

    model, x = build(4), torch.randn(1, 3).to(dtype)
    model[3].eval()
    model[0].weight.requires_grad_(False)
    state = torch.get_rng_state()
    wide = split(model, "0", 3, C, example_input=x).model
    assert torch.equal(torch.get_rng_state(), state)
    assert [m.training for m in wide.modules()] == [m.training for m in model.modules()]
    assert [(p.dtype, p.requires_grad) for p in wide.parameters()] == [
        (p.dtype, p.requires_grad) for p in model.parameters()
    ]
    assert not {p.data_ptr() for p in wide.parameters()} & {
        p.data_ptr() for p in model.parameters()
    }
    assert model[1].num_batches_tracked == wide[1].num_batches_tracked == 0
    assert repr(wide) == repr(build(5))
    torch.save(wide, file := io.BytesIO())
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    assert_same(loaded.eval()(x), model.eval()(x), 5 * torch.finfo(dtype).eps)


def test_inputs_and_outputs_of_any_structure(net):
    def forward(m, tokens, mask):
        h = (m.e(tokens) + m.a(mask[..., None].float())).relu() * mask[..., None]
        m.last = h
        return SimpleNamespace(logits=m.b(h.sum(1) / mask.sum(1, keepdim=True)))

    model = net(forward, e=nn.Embedding(7, 4), a=L(1, 4), b=L(4, 2))
    inputs = {"tokens": torch.tensor([[1, 2, 6]]), "mask": torch.tensor([[True, True, False]])}
    expected = model(**inputs).logits
    for example in inputs, tuple(inputs.values()):
        wide = split(model, "a", 0, C, example_input=example).model
        assert wide.e.embedding_dim == 5
        assert_same(wide(**inputs).logits, expected, 1e-6)


@pytest.mark.parametrize("typed", [[0.7071, 0.7071], [0.71, 0.71], (0.577,) * 3, torch.tensor(C)])
def test_rounded_coefficients_are_normalised(typed):
    model, x = mlp([2, 3, 1], "leaky_relu", seed=0), torch.randn(5, 2).double()
    result = split(model, "0", np.int64(0), typed, example_input=x)
    assert math.hypot(*result.coefficients) == pytest.approx(1, abs=1e-15)
    assert_same(result.model(x), model(x))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"coefficients": [0.6, -0.8]}, "negative"),
        ({"coefficients": [0.5, 0.5]}, "sum to 0.5"),
        ({"coefficients": [math.nan, 1]}, "sum to 1"),
        ({"coefficients": []}, "sum to 1"),
        ({"coefficients": 2}, "one number for each copy"),
        ({"unit": 3}, "no unit 3"),
        ({"unit": -1}, "no unit -1"),
        ({"unit": [1, 1]}, "twice"),
        ({"unit": []}, "non-empty"),
        ({"unit": 0.5}, "index"),
        ({"layer": "fc"}, "no layer 'fc'"),
        ({"layer": "1"}, "is a ReLU"),
        ({"layer": "2", "unit": 0}, "'2'.*output"),
        ({"example_input": torch.ones(1, 5)}, "does not run"),
        ({"example_input": torch.full((1, 2), math.nan)}, "cannot be verified"),
    ],
)
def test_bad_arguments(change, message):
    arguments = {"layer": "0", "unit": 1, "coefficients": C, "example_input": torch.ones(1, 2)}
    with pytest.raises(ValueError, match=message):
        split(mlp([2, 3, 1], seed=0), **arguments | change)


@pytest.mark.parametrize(
    ("between", "message"),
    [
        (nn.GELU(), r"gelu in 'f' \(GELU\)"),
        (nn.Tanh(), "tanh"),
        (nn.ReLU6(), "ReLU6"),
        (Seq(nn.ReLU(), nn.Sigmoid()), "sigmoid"),
        (Seq(nn.BatchNorm1d(4), nn.SiLU()), "silu"),
        (nn.LayerNorm(4), "LayerNorm.*across the units"),
        (nn.GroupNorm(2, 4), "GroupNorm"),
        (nn.Softmax(1), "softmax"),
        (lambda h: h.clamp(0, 1e6), "clamp"),
        (lambda h: h + 1, "constant"),
        (lambda h: h * h.relu(), "gate"),
        (lambda h: h / h.norm(), "norm"),
        (lambda h: h - h.mean(1, keepdim=True), "across the units"),
        (lambda h: h[:, [1, 0, 3, 2]], "new width"),
        (lambda h: torch.cat(h.chunk(2, 1), 1), "by position"),
        (lambda h: h.flip(1), "changes at the new width"),
        (lambda h: h.view(-1, 4), "size written as a number"),
        (lambda h: h / h.shape[1], "changes at the new width"),
        (lambda h: h * torch.arange(4), "one entry for each unit"),
        (lambda h: torch.as_tensor(h.tolist(), dtype=h.dtype), "tolist"),
    ],
)
@pytest.mark.parametrize("dead", [False, True])
def test_what_is_not_exact_is_refused_even_for_a_dead_unit(net, between, message, dead):
    model = net(lambda m, x: m.b(m.f(m.a(x).relu())), a=L(3, 4, False), f=between, b=L(4, 2))
    x = torch.randn(5, 3)
    if dead:
        for tensor in model.a.weight, model.b.weight, x:
            nn.init.zeros_(tensor)
    with pytest.raises(ValueError, match=f"layer 'a'.*{message}"):
        split(model, "a", 0, C, example_input=x)


def test_tied_and_computed_weights_are_refused(net):
    x = torch.randn(5, 4)
    model = Seq(L(4, 4), nn.ReLU(), L(4, 4), nn.ReLU(), L(4, 4), nn.ReLU(), L(4, 1))
    model[4].weight = model[2].weight
    with pytest.raises(ValueError, match="tied"):
        split(model, "0", 0, C, example_input=x)
    for decode in F.linear, lambda h, w: h @ w.T:
        model = net(lambda m, x, f=decode: f(m.a(x).relu(), m.a.weight.t()), a=L(4, 3))
        with pytest.raises(ValueError, match="tied"):
            split(model, "a", 0, C, example_input=x)
    for index in 0, 2:
        model = Seq(L(4, 3), nn.ReLU(), L(3, 1))
        nn.utils.parametrizations.spectral_norm(model[index])
        with pytest.raises(ValueError, match="computes its weights"):
            split(model, "0", 0, C, example_input=x)


def test_a_tie_elsewhere_survives():
    model = Seq(L(4, 4), L(4, 3), nn.ReLU(), L(3, 4), L(4, 4))
    model[4].weight = model[0].weight
    wide = split(model, "1", 0, C, example_input=torch.randn(5, 4)).model
    assert wide[4].weight is wide[0].weight


@pytest.mark.parametrize("layer", ["0", "2"])
def test_groups_are_refused(layer):
    model = Seq(nn.Conv1d(2, 4, 1), nn.ReLU(), nn.Conv1d(4, 4, 1, groups=2), nn.Conv1d(4, 1, 1))
    with pytest.raises(ValueError, match="groups=2"):
        split(model, layer, 0, C, example_input=torch.randn(2, 2, 3))


@pytest.mark.parametrize("layer", ["0", "1.self_attn", "1.self_attn.out_proj"])
def test_fused_attention_is_refused(layer):
    model = Seq(L(3, 4), nn.TransformerEncoderLayer(4, 2, 6))
    with pytest.raises(ValueError, match="MultiheadAttention"):
        split(model, layer, 0, C, example_input=torch.randn(2, 5, 3))


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (lambda m, x: m.b(x + m.a(x)), "model's input"),
        (lambda m, x: {"logits": m.b(h := m.a(x)), "features": [h]}, "output"),
        (lambda m, x: m.b(m.a(m.a(x).relu())), "also applied"),
        (lambda m, x: m.b(x), "does not run"),
        (lambda m, x: m.b(m.a(x).tanh() if m.training else m.a(x)), "tanh"),
    ],
)
def test_units_that_are_pinned_elsewhere_are_refused(net, forward, message):
    with pytest.raises(ValueError, match=message):
        split(net(forward, a=L(3, 3), b=L(3, 1)), "a", 0, C, example_input=torch.randn(5, 3))


def test_a_reader_that_did_not_run_is_not_passed_over_in_silence(net):
    layers, x = {"a": L(3, 4), "b": L(4, 1), "c": L(4, 1)}, torch.ones(2, 3)
    branching = net(lambda m, x: (m.b if x.sum() > 0 else m.c)(m.a(x)), **layers)
    with pytest.raises(ValueError, match=r"branches.*\['c'\]"):
        split(branching, "a", 0, C, example_input=x)
    with pytest.warns(UserWarning, match=r"\['c'\] did not run"):
        split(net(lambda m, x: m.b(m.a(x)), **layers), "a", 0, C, example_input=x)


@pytest.mark.download
def test_pretrained_t5():
    transformers = pytest.importorskip("transformers")
    model = transformers.T5ForConditionalGeneration.from_pretrained("google-t5/t5-small").eval()
    tokens = torch.tensor([[13959, 1566, 12, 2968, 10, 37, 629, 19, 1627, 5, 1]])
    inputs = {"input_ids": tokens, "decoder_input_ids": torch.tensor([[0, 644, 4598]])}
    layer = "encoder.block.0.layer.1.DenseReluDense.wi"
    wide = split(model, layer, range(2048), C, example_input=inputs).model
    assert wide.get_submodule(layer).out_features == 4096
    assert_same(wide(**inputs).logits, model(**inputs).logits, 1e-4)
    assert torch.equal(wide.generate(tokens), model.generate(tokens))


def test_a_split_made_in_inference_mode_can_be_trained():
    model, x = nn.Sequential(nn.Linear(2, 3), nn.PReLU(), nn.Linear(3, 1)), torch.ones(4, 2)
    with torch.inference_mode():
        wide = split(model, "0", 0, [0.6, 0.8], example_input=x.clone()).model
    wide(x).sum().backward()
    assert wide[0].weight.grad.any()
