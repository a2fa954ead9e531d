from fractions import Fraction
from itertools import pairwise

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

from nntheory import kgi
from nntheory.core.networks import mlp
from nntheory.core.seeds import seeded


class Formula(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def gathered(widths, seed=0, activation="relu", **options):
    model = mlp(widths, activation, seed=seed)
    kgi.initialize_(
        model, bounds=(0.2, 0.8), generator=torch.Generator().manual_seed(seed), **options
    )
    return model


def rational_knots(model):
    """Find the kinks on [0, 1] of a scalar ReLU network without rounding."""
    points = [(Fraction(t), [Fraction(t)]) for t in (0, 1)]
    for layer in model:
        if isinstance(layer, nn.Linear):
            rows = list(zip(layer.weight.tolist(), layer.bias.tolist(), strict=True))
            points = [
                (t, [sum(map(Fraction.__mul__, map(Fraction, w), h), Fraction(b)) for w, b in rows])
                for t, h in points
            ]
            continue
        for (s, left), (t, right) in pairwise(list(points)):
            pairs = list(zip(left, right, strict=True))
            for share in {a / (a - b) for a, b in pairs if a * b < 0}:
                points.append((s + share * (t - s), [a + share * (b - a) for a, b in pairs]))
        points = [(t, [max(value, 0) for value in h]) for t, h in sorted(points)]
    slopes = [(b[0] - a[0]) / (t - s) for (s, a), (t, b) in pairwise(points)]
    return [
        float(t) for (t, _), (a, b) in zip(points[1:-1], pairwise(slopes), strict=True) if a != b
    ]


@given(st.lists(st.integers(1, 6), min_size=1, max_size=4), st.integers(0, 999))
def test_agrees_with_rational_arithmetic(hidden, seed):
    model = gathered([1, *hidden, 1], seed)
    assert kgi.knots(model, 0, 1).tolist() == pytest.approx(rational_knots(model), abs=1e-11)


def test_a_sawtooth_has_every_dyadic_knot():
    tent = Formula(lambda x: 2 * x - 4 * torch.relu(x - 0.5))
    found = kgi.knots(nn.Sequential(*[tent] * 12), 0, 1)
    assert found.tolist() == [k / 4096 for k in range(1, 4096)]


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: functional.leaky_relu(x - 1), [1]),
        (lambda x: (x - 1).relu_(), [1]),
        (lambda x: abs(abs(x) - 2), [-2, 0, 2]),
        (nn.ReLU6(), [0, 6]),
        (functional.relu6, [0, 6]),
        (nn.Hardtanh(-2, 3), [-2, 3]),
        (lambda x: functional.prelu(x, x.new_tensor([0.3])), [0]),
        (lambda x: x.clamp(max=4), [4]),
        (lambda x: torch.maximum(x, 6 - x), [3]),
        (lambda x: torch.min(x.new_tensor(3.0), x), [3]),
        (lambda x: x * x.new_tensor([-1.0, 2.0]).abs().tanh(), []),
        (nn.Hardsigmoid(), [-3, 3]),
        (nn.Softshrink(2), [-2, 2]),
        (nn.Threshold(4, 4), [4]),
        (lambda x: torch.where(x > 2, x - 2, 0.1 * (x - 2)), [2]),
        (lambda x: x * (x <= 0), [0]),
        (lambda x: torch.cat([-x, 0 * x + 2, x - 1], 1).max(dim=1).values, [-2, 3]),
        (lambda x: torch.stack([-x, 0 * x - 2, x + 1], 1).amin((1, 2)), [-3, 2]),
        (lambda x: functional.max_pool1d(torch.cat([x, 4 - x, x, -x - 2], 1), 2), [-1, 2]),
        (lambda x: x.relu() - (-x).relu(), []),
        (lambda x: (-1 - x.relu()).relu(), []),
        (lambda x: torch.cat([x.relu(), -x.relu(), (3 * x).relu()], 1), [0]),
    ],
)
def test_closed_forms(function, expected):
    assert (20 * kgi.knots(Formula(function), -10, 10) - 10).tolist() == pytest.approx(expected)


def convolutional():
    features = nn.Conv2d(1, 8, 2), nn.BatchNorm2d(8), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2)
    return nn.Sequential(*features, nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(8, 2))


def residual():
    blocks = [kgi.Residual(nn.Linear(6, 6), nn.BatchNorm1d(6), nn.ReLU()) for _ in range(3)]
    return nn.Sequential(nn.Linear(4, 6), nn.Dropout(), *blocks, nn.Linear(6, 2))


@pytest.mark.parametrize(("factory", "shape"), [(convolutional, (1, 6, 6)), (residual, (4,))])
def test_the_model_is_linear_between_knots_and_bends_at_each(factory, shape):
    with seeded(0):
        model = factory().double()
        model(3 * torch.randn(20, *shape).double())
        start, end = 3 * torch.randn(2, *shape).double()
    found = kgi.knots(model, start, end)
    assert model.training and len(found) > 5

    def along(t):
        return model.eval()(start + t.reshape(-1, *[1] * len(shape)) * (end - start))

    t = torch.cat([found.new_zeros(1), found, found.new_ones(1)])
    values = along(t)
    for share in (0.05, 0.5, 0.95):
        expected = values[:-1].lerp(values[1:], share)
        torch.testing.assert_close(along(t[:-1].lerp(t[1:], share)), expected, rtol=0, atol=1e-12)
    assert (values.diff(dim=0) / t.diff()[:, None]).diff(dim=0).norm(dim=1).min() > 1e-6


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_coincident_knots_count_once(dtype):
    model = mlp([1, 50, 1], seed=0, dtype=dtype)
    point = (
        kgi.initialize_(model, bounds=(0.3, 0.7), mode="bias", perturbation=0).changed["0"].point
    )
    assert kgi.knots(model, 0, 1).tolist() == pytest.approx(point.tolist(), abs=1e-6)


@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
def test_reversing_the_segment_mirrors_the_knots_without_autograd(context):
    model = gathered([2, 9, 9, 1])
    with context():
        forward = kgi.knots(model, torch.zeros(2), torch.ones(2))
    assert len(forward) > 5
    torch.testing.assert_close(1 - kgi.knots(model, [1, 1], [0, 0]).flip(0), forward)


def test_smooth_knots_are_the_zeros_of_the_pre_activations():
    model = Formula(lambda x: functional.gelu(torch.tanh(x - 0.3) - 0.5))
    expected = [0.3, 0.3 + torch.tensor(0.5, dtype=torch.float64).atanh().item()]
    assert kgi.knots(model, 0, 1, samples=7).tolist() == pytest.approx(expected, abs=1e-11)
    relu = gathered([1, 9, 9, 1])
    torch.testing.assert_close(kgi.knots(relu, 0, 1, samples=2000), kgi.knots(relu, 0, 1))


@pytest.mark.parametrize(
    ("model", "start", "end", "message"),
    [
        (nn.Tanh(), 0, 1, "tanh, which is not piecewise linear"),
        (nn.LayerNorm(3), [0, 1, 2], [2, 0, 5], "not linear"),
        (Formula(lambda x: x.relu() * x), -1, 1, "not linear"),
        (Formula(lambda x: (x - 0.5) ** 3), 0, 1, "not linear"),
        (Formula(lambda x: x + (x > 0.5)), 0, 1, "not linear"),
        (Formula(lambda x: x.sort(1).values), [0, 1], [1, 0], "not linear"),
        (nn.Threshold(0.5, 3), 0, 1, "not linear"),
        (Formula(lambda x: (x - x.mean()).relu()), 0, 1, "each point alone"),
        (Formula(lambda x: (x + torch.rand(())).relu()), 0, 1, "each point alone"),
        (nn.SELU(), -1, 1, "selu"),
        (torch.relu, -1, 1, "must be a torch.nn.Module"),
        (Formula(lambda x: (x, x)), 0, 1, "one tensor"),
        (Formula(torch.Tensor.detach), 0, 1, "differentiable"),
        (nn.Linear(2, 1), 0, 1, "does not run"),
        (nn.ReLU(), [0, 0], 1, "share a shape"),
        (nn.ReLU(), 1, 1, "same point"),
        (nn.ReLU(), 0, float("nan"), "finite"),
    ],
)
def test_refusals(model, start, end, message):
    with pytest.raises(ValueError, match=message):
        kgi.knots(model, start, end)


def test_tensors_kept_as_attributes_are_converted_and_left_alone():
    class Scaled(nn.Linear):
        def forward(self, x):
            self.hidden = super().forward(x @ self.scale)
            return self.hidden.relu()

    with torch.no_grad():
        model = Scaled(1, 1)
        model.scale, model.weight[:], model.bias[:] = torch.tensor([[4.0]]), 1, -1
    model(torch.ones(1, 1))
    assert kgi.knots(model, 0, 1).tolist() == [0.25]
    assert model.scale.dtype == torch.float32 and model.hidden.item() == 3


def test_a_model_made_in_inference_mode():
    with torch.inference_mode():
        model = mlp([1, 9, 1], seed=0)
        found = kgi.knots(model, -3, 3)
    assert len(found) and found.equal(kgi.knots(mlp([1, 9, 1], seed=0), -3, 3))


@pytest.mark.parametrize("kind", [nn.SELU, nn.CELU, nn.Softsign, nn.LogSigmoid, nn.Hardswish])
def test_every_smooth_activation_of_a_model_is_seen(kind):
    model = nn.Sequential(Formula(lambda x: (x + 0.8).relu() - 0.8), kind())
    assert kgi.knots(model, -1, 1, samples=7).tolist() == pytest.approx([0.1, 0.5])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: (x - x.mean(0)).tanh(), "each point alone"),
        (lambda x: x.T.tanh().T, "each point alone"),
        (torch.sin, "no activation"),
    ],
)
def test_grids_refuse_what_they_would_misread(function, message):
    with pytest.raises(ValueError, match=message):
        kgi.knots(Formula(function), [-1, 2], [1, -3], samples=10)
    with pytest.raises(ValueError, match=message):
        kgi.regions(Formula(function), [-1, 2], [1, -3], [5, 4], resolution=4)


def test_three_lines_in_general_position_make_seven_regions():
    model = Formula(lambda x: torch.stack([x[:, 0], x[:, 1], x.sum(1) - 1], 1).relu())
    assert kgi.regions(model, [-2, -2], [3, -2], [-2, 3], resolution=50).max() == 6


def test_a_row_of_regions_changes_label_at_the_knots():
    model = gathered([3, 8, 8, 1])
    origin, right, top = torch.tensor([[0.0, 0.5, 0], [1, 0.5, 1], [0, 1, 0]], dtype=torch.float64)
    labels = kgi.regions(model, origin, right, top, resolution=100)
    shift = 0.205 * (top - origin)
    found = kgi.knots(model, origin + shift, right + shift)
    gaps = (100 * found - 0.5).floor().long().unique()
    assert (
        labels[20].diff().nonzero().flatten().tolist() == gaps[(gaps >= 0) & (gaps < 99)].tolist()
    )
    assert len(gaps) > 3


@pytest.mark.parametrize("samples", [None, 50])
def test_small_blocks_give_the_same_answers_and_bound_every_batch(monkeypatch, samples):
    batches = []
    model, corners = gathered([2, 12, 12, 2], mode="neuron"), ([0, 0], [1, 1], [1, 0])
    whole = kgi.knots(model, *corners[:2], samples=samples)
    picture = kgi.regions(model, *corners, resolution=9)
    monkeypatch.setattr("nntheory.kgi._gates._BLOCK_BYTES", 1)
    with nn.modules.module.register_module_forward_pre_hook(lambda _, x: batches.append(len(*x))):
        torch.testing.assert_close(kgi.knots(model, *corners[:2], samples=samples), whole)
        assert kgi.regions(model, *corners, resolution=9).equal(picture)
    assert max(batches) < 10 < len(whole)
