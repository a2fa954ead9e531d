import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from nntheory import kgi
from nntheory.core.networks import mlp
from nntheory.core.seeds import seeded

pytestmark = pytest.mark.filterwarnings("ignore:initialize_ changed nothing")
MODES = ["weight", "bias", "neuron"]


def generator(seed=0):
    return torch.Generator().manual_seed(seed)


def rand(*shape):
    return torch.rand(shape, generator=generator(1), dtype=torch.float64)


def build(factory):
    with seeded(0):
        return factory().double()


def differences(model, other):
    theirs = other.state_dict()
    return [name for name, value in model.state_dict().items() if not value.equal(theirs[name])]


@given(
    st.integers(1, 6),
    st.sampled_from(["weight", "bias"]),
    st.floats(0, 1),
    st.floats(-2, 2),
    st.floats(-3, 3),
    st.integers(0, 99),
)
def test_invariant(inputs, mode, perturbation, eta, low, seed):
    before = mlp([inputs, 5, 2], seed=seed)
    after = copy.deepcopy(before)
    options = {"mode": mode, "perturbation": perturbation, "eta": eta}
    done = kgi.initialize_(after, bounds=(low, low + 1), generator=generator(seed), **options)
    assert list(done.changed) == ["0", "2"]
    for name, placement in done.changed.items():
        point = placement.point
        assert low <= point.min() <= point.max() <= low + 1
        torch.testing.assert_close(after[int(name)](point), perturbation * before[int(name)](point))


@pytest.mark.parametrize("eta", [1, -1, 0.3])
def test_weight_mode_is_the_papers_formula(eta):
    layer = mlp([4, 3], seed=0)[0]
    weight, bias = layer.weight.detach().clone(), layer.bias.detach().clone()
    x = kgi.initialize_(layer, bounds=(0.2, 0.8), eta=eta).changed[""].point
    star = -bias.outer(x) / (x @ x) + eta * (weight - (weight @ x).outer(x) / (x @ x))
    torch.testing.assert_close(layer.weight, 0.8 * star + 0.2 * weight)
    assert layer.bias.equal(bias)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("kind", [nn.Conv1d, nn.Conv2d, nn.Conv3d])
@pytest.mark.parametrize("groups", [1, 2])
def test_convolution_vanishes_on_its_patch(mode, kind, groups):
    layer = build(lambda: kind(4, 6, 2, groups=groups))
    done = kgi.initialize_(layer, bounds=(0.2, 0.8), mode=mode, perturbation=0)
    output = layer(done.changed[""].point).squeeze()
    assert (output.diagonal() if mode == "neuron" else output).abs().max() < 1e-14


class Backwards(nn.Module):
    """Its layers are declared in the opposite order to the one they run in."""

    def __init__(self):
        super().__init__()
        self.unused = nn.Linear(2, 2)
        self.last = nn.Linear(6, 4)
        self.first = nn.Linear(3, 6)

    def forward(self, x, shift=100):
        return self.last(input=self.first(x).tanh() + shift)


def test_bounds_come_from_each_layers_real_input_feature_by_feature():
    model, x = build(Backwards), rand(50, 3) * torch.tensor([1, 1e3, -5])
    done = kgi.initialize_(model, example_input=(x, 7), mode="bias")
    assert list(done.changed) == ["first", "last"]
    assert "no example reached it" in done.skipped["unused"]
    for name, inputs in {"first": x, "last": model.first(x).tanh() + 7}.items():
        low, high = inputs.aminmax(dim=0)
        position = (done.changed[name].point - low) / (high - low)
        assert 0.1 <= position.min() <= position.max() <= 0.9


def test_bounds_by_name_win_and_the_rest_come_from_data_or_are_skipped():
    model = mlp([2, 3, 1], seed=0)
    bounds = {"0": (torch.tensor([1.0, 5.0]), [2, 6])}
    done = kgi.initialize_(model, bounds=bounds)
    assert done.changed["0"].point.floor().tolist() == [1, 5]
    assert list(done.skipped) == ["2"]
    done = kgi.initialize_(model, bounds=bounds, example_input=rand(9, 2))
    assert done.changed["0"].point.floor().tolist() == [1, 5]
    assert not done.skipped


def test_neuron_mode_passes_each_hyperplane_through_its_own_example():
    model, x = mlp([2, 8, 8], "tanh", seed=0), rand(20, 2)
    kgi.initialize_(model, example_input=x, mode="neuron")
    for outputs in (model[0](x), model(x)):
        nearest, example = outputs.abs().min(0)
        assert nearest.max() < 1e-14
        assert len(example.unique()) == 8


@pytest.mark.parametrize("norm", [nn.BatchNorm1d, nn.LayerNorm, lambda n: nn.GroupNorm(2, n)])
@pytest.mark.parametrize("domain", [{"bounds": (0, 1)}, {"example_input": rand(9, 2)}])
def test_knots_go_through_beta(norm, domain):
    model = build(lambda: nn.Sequential(nn.Linear(2, 40), norm(40), nn.ReLU()))
    nn.init.constant_(model[1].weight, 3)
    before = copy.deepcopy(model)
    done = kgi.initialize_(model, perturbation=0, generator=generator(), **domain)
    assert differences(model, before) == ["1.bias"]
    assert "β of '1'" in done.skipped["0"]
    point = done.changed["1"].point
    torch.testing.assert_close(-model[1].bias / 3, point)
    assert -1 < point.min() < -0.5 and 0.5 < point.max() < 1


def test_neuron_mode_through_beta_uses_the_statistics_that_training_will():
    model = build(lambda: nn.Sequential(nn.Conv2d(1, 3, 2), nn.BatchNorm2d(3)))
    x = 50 * rand(4, 1, 5, 5)
    kgi.initialize_(model, example_input=x, mode="neuron")
    assert model(x).abs().amin((0, 2, 3)).max() < 1e-12


def test_a_norm_after_an_activation_or_when_ignored_is_left_alone():
    model = build(lambda: nn.Sequential(nn.Linear(2, 3), nn.ReLU(inplace=True), nn.BatchNorm1d(3)))
    assert list(kgi.initialize_(model, example_input=rand(9, 2)).changed) == ["0"]
    del model[1]
    assert list(kgi.initialize_(model, bounds=(0, 1), through_norm=False).changed) == ["0"]
    model[1] = nn.BatchNorm1d(3, affine=False)
    assert "has no β" in kgi.initialize_(model, bounds=(0, 1)).skipped["0"]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_everything_else_is_kept(mode, dtype):
    layers = nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 2, bias=False)
    model = nn.Sequential(*layers).to(dtype)
    model[3].eval()
    before, parameters, state = copy.deepcopy(model), [*model.parameters()], torch.get_rng_state()
    kgi.initialize_(model, example_input=rand(9, 3).to(dtype), mode=mode)
    assert torch.get_rng_state().equal(state)
    assert [id(p) for p in model.parameters()] == [id(p) for p in parameters]
    assert all(p.dtype == dtype and p.requires_grad and p.grad is None for p in parameters)
    assert [m.training for m in model.modules()] == [True, True, True, True, False]
    assert set(differences(model, before)) - {"3.weight"} == {"1.bias"}
    assert not any(m._forward_hooks or m._forward_pre_hooks for m in model.modules())


@pytest.mark.parametrize("source", [None, torch.default_generator])
def test_the_global_seed_can_decide(source):
    def point(seed):
        with seeded(seed):
            done = kgi.initialize_(mlp([1, 1], seed=0), example_input=rand(5, 1), generator=source)
        return done.changed["0"].point

    assert point(1) == point(1) != point(2)


@pytest.mark.parametrize("domain", [{"bounds": (0.2, 0.8)}, {"example_input": rand(9, 3)}])
def test_shared_layers_and_weights_are_treated_once(domain):
    layer, twin = mlp([3, 3, 3], seed=0)[::2]
    twin.weight = layer.weight
    before = copy.deepcopy(layer)
    done = kgi.initialize_(nn.Sequential(layer, nn.Tanh(), layer, twin), **domain)
    assert list(done.changed) == ["0"]
    assert done.skipped == {"3": "it shares a parameter with '0'"}
    torch.testing.assert_close(
        layer(done.changed["0"].point), 0.2 * before(done.changed["0"].point)
    )


def test_every_skipped_module_has_its_reason_and_is_untouched():
    model = nn.ModuleDict(
        {
            "tied": nn.Linear(3, 5),
            "table": nn.Embedding(5, 3),
            "frozen": nn.Linear(3, 3).requires_grad_(False),
            "scaled": nn.utils.parametrizations.spectral_norm(nn.Linear(3, 3)),
            "transposed": nn.ConvTranspose2d(1, 1, 2),
        }
    )
    model["tied"].weight = model["table"].weight
    before = copy.deepcopy(model)
    skipped = kgi.initialize_(model, bounds=(0.2, 0.8)).skipped
    assert "'table'" in skipped["tied"]
    assert "Embedding" in skipped["table"]
    assert "frozen" in skipped["frozen"]
    assert "computed" in skipped["scaled"]
    assert "ConvTranspose2d" in skipped["transposed"]
    assert not differences(model, before)
    assert "scaled" in kgi.initialize_(model, bounds=(0.2, 0.8), mode="bias").changed
    assert differences(model, before) == ["tied.bias", "scaled.bias"]


def test_a_transformer_has_its_feed_forward_layers_treated():
    model = build(lambda: nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)).eval()
    done = kgi.initialize_(model, example_input=rand(3, 5, 8))
    assert list(done.changed) == ["linear1", "linear2"]
    assert set(done.skipped) == {"self_attn", "self_attn.out_proj", "norm1", "norm2"}


@given(st.integers(1, 4), st.integers(-200, 3), st.booleans(), st.integers(0, 99))
def test_bounds_around_zero_never_give_huge_weights(inputs, exponent, bias, seed):
    layer = mlp([inputs, 5], seed=seed, bias=bias)[0]
    size = layer.weight.norm().item()
    kgi.initialize_(layer, bounds=(-(10.0**exponent), 10.0**exponent), generator=generator(seed))
    assert 0.19 * size < layer.weight.norm() <= 11 * size


@pytest.mark.parametrize("constant", [0, 3])
def test_a_constant_input_is_the_point(constant):
    layer, x = mlp([2, 5], seed=0)[0], torch.full((4, 2), constant, dtype=torch.float64)
    placement = kgi.initialize_(layer, example_input=x, perturbation=0).changed[""]
    assert (placement.parameter, bool(placement.note)) == (
        ("weight", False) if constant else ("bias", True)
    )
    assert layer(x).abs().max() < 1e-14


def test_one_input_and_zero_biases_get_bias_mode():
    model = mlp([1, 5, 1], seed=0)
    nn.init.zeros_(model[0].bias)
    assert kgi.initialize_(model, bounds=(0.5, 0.5), perturbation=0).changed["0"].note
    assert kgi.knots(model, 0, 1).tolist() == pytest.approx([0.5])


@pytest.mark.parametrize("mode", MODES)
def test_bias_free_layers(mode):
    model = mlp([1, 4, 4], seed=0, bias=False)
    done = kgi.initialize_(model, bounds=(0.2, 0.8), mode=mode, perturbation=0)
    assert "no bias" in done.skipped["0"]
    assert list(done.changed) == (["2"] if mode == "weight" else [])
    assert model[2].bias is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": None}, "pass bounds"),
        ({"mode": "knot"}, "unknown mode"),
        ({"perturbation": 1.5}, "perturbation"),
        ({"perturbation": float("nan")}, "perturbation"),
        ({"eta": float("inf")}, "eta"),
        ({"bounds": (1, 0)}, "low ≤ high"),
        ({"bounds": (0, float("inf"))}, "finite"),
        ({"bounds": 1}, "must be a pair"),
        ({"bounds": ([0, 0], [1, 1])}, "bounds of '2' must be a pair"),
        ({"bounds": {"1": (0, 1)}}, "choose from '0', '2'"),
        ({"bounds": {"0": (0, 1), "2": (1e300, 1e300)}, "mode": "bias"}, "not finite in"),
        ({"example_input": torch.ones(4, 5)}, "does not run"),
        ({"example_input": torch.ones(0, 2)}, "empty"),
        ({"example_input": torch.full((4, 2), torch.nan)}, "not finite"),
    ],
)
def test_a_refusal_changes_nothing(options, message):
    model = mlp([2, 3, 1], seed=0, dtype=torch.float32)
    before = copy.deepcopy(model)
    with pytest.raises(ValueError, match=message):
        kgi.initialize_(model, **{"bounds": (0, 1)} | options)
    assert not differences(model, before)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (nn.ReLU(), "nn.Linear"),
        (nn.LazyLinear(2), "lazy"),
        (nn.Linear(1, 1, dtype=torch.cfloat), "complex"),
    ],
)
def test_unfit_models_are_refused(model, message):
    with pytest.raises(ValueError, match=message):
        kgi.initialize_(model, bounds=(0, 1))


def test_a_model_that_edits_its_input_leaves_the_example_alone():
    model = nn.Sequential(nn.Identity(), nn.Linear(2, 3))
    model[0].register_forward_hook(lambda module, args, output: output.div_(255))
    x = torch.full((5, 2), 255.0)
    assert kgi.initialize_(model, example_input=x).changed["1"].point.tolist() == [1, 1]
    assert (x == 255).all()


def test_a_transformer_with_a_padding_mask():
    model = build(
        lambda: nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 1)
    )
    padding = torch.arange(5).expand(4, 5) > 3
    done = kgi.initialize_(model, example_input=(rand(4, 5, 8), None, padding))
    assert list(done.changed) == ["layers.0.linear1", "layers.0.linear2"]
    assert torch.backends.mha.get_fastpath_enabled()


def test_normalisation_is_found_behind_a_transpose():
    model = build(lambda: nn.Sequential(nn.Linear(3, 8), nn.Identity(), nn.BatchNorm1d(8)))
    model[1].register_forward_hook(lambda module, args, output: output.mT)
    assert list(kgi.initialize_(model, example_input=rand(9, 5, 3)).changed) == ["2"]


def test_normalisation_is_found_behind_dropout_and_nesting_without_an_example():
    model = nn.Sequential(nn.Sequential(nn.Linear(3, 8), nn.Dropout()), nn.BatchNorm1d(8))
    assert list(kgi.initialize_(model, bounds=(0, 1)).changed) == ["1"]


def test_a_warning_says_why_nothing_changed():
    with pytest.warns(UserWarning, match="changed nothing: it skipped '0', because it is frozen"):
        kgi.initialize_(mlp([2, 3, 1], seed=0).requires_grad_(False), bounds=(0, 1))


def test_a_seed_is_its_generator():
    def point(**source):
        return kgi.initialize_(nn.Linear(1, 1), bounds=(0, 1), **source).changed[""].point

    assert point(seed=4) == point(generator=generator(4)) != point(seed=5)
    with pytest.raises(ValueError, match="not both"):
        point(seed=4, generator=generator(4))


def test_a_layer_with_its_own_forward_is_noted_and_keeps_its_attributes():
    class Counting(nn.Linear):
        calls = 0

        def forward(self, x):
            self.calls += 1
            return super().forward(x)

    layer = Counting(2, 2)
    assert "forward of its own" in kgi.initialize_(layer, example_input=rand(4, 2)).changed[""].note
    assert layer.calls == 0
