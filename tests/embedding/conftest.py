"""Ordinary models, written as users write them, for the tests of `split`, `merge` and `grow`."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import parametrizations, prune

from nntheory.core.networks import seeded


class Net(nn.Module):
    """A module with named layers and any forward pass."""

    def __init__(self, forward, **layers):
        super().__init__()
        self.function = forward
        for name, layer in layers.items():
            setattr(self, name, layer)

    def forward(self, *args, **kwargs):
        return self.function(self, *args, **kwargs)


@dataclass
class Case:
    model: nn.Module
    layer: str
    x: Any
    keeps_path: bool


L, C1, C2, Seq = nn.Linear, nn.Conv1d, nn.Conv2d, nn.Sequential


def dense(forward, reads=4):
    return Net(forward, a=L(3, 4), b=L(reads, 2)), "a", (5, 3)


def conv(forward, reads, channels=3):
    return Net(forward, a=C2(2, channels, 3), b=L(reads, 2)), "a", (4, 2, 5, 6)


def basic_block(m, x):
    identity = m.relu(m.bn0(m.stem(x)))
    out = m.bn2(m.c2(m.relu(m.bn1(m.c1(identity)))))
    out += identity
    return m.fc(F.adaptive_avg_pool2d(m.relu(out), 1).flatten(1))


def resnet(layer):
    convolutions = {name: C2(4, 4, 3, padding=1, bias=False) for name in ["c1", "c2"]}
    norms = {f"bn{i}": nn.BatchNorm2d(4) for i in range(3)}
    relu = nn.ReLU(inplace=True)
    net = Net(basic_block, stem=C2(2, 4, 1), relu=relu, fc=L(4, 2), **convolutions, **norms)
    return net, layer, (3, 2, 4, 5)


def residual(layer):
    def forward(m, x):
        h = m.a(x)
        return m.d(h + m.c(m.b(h).relu()))

    return Net(forward, a=L(3, 4), b=L(4, 5), c=L(5, 4), d=L(4, 2)), layer, (5, 3)


def unet(layer):
    def forward(m, x):
        skip = F.relu(m.down(x))
        low = F.relu(m.low(F.max_pool2d(skip, 2)))
        return m.out(torch.cat([m.up(low), F.interpolate(low, scale_factor=2), skip], dim=1))

    up = nn.ConvTranspose2d(4, 3, 2, stride=2)
    return (
        Net(forward, down=C2(1, 3, 1), low=C2(3, 4, 1), up=up, out=C2(10, 1, 1)),
        layer,
        (2, 1, 4, 6),
    )


def pre_activation(m, x):
    h = m.a(x)
    return m.d(m.b(F.relu(m.bn(h))) + m.c(h))


def two_pools(m, x):
    h = m.a(x).relu()
    return m.b(torch.cat([h.mean((2, 3)), h.amax(dim=(2, 3))], 1))


def attention(layer, fused=False, forward=None):
    def plain(m, x):
        if fused:
            return m.o(F.scaled_dot_product_attention(m.q(x), m.k(x), m.v(x), scale=0.5))
        return m.o(torch.softmax(m.q(x) @ m.k(x).transpose(-2, -1) / 2, dim=-1) @ m.v(x))

    return Net(forward or plain, q=L(3, 4), k=L(3, 4), v=L(3, 4), o=L(4, 2)), layer, (2, 5, 3)


def encoder(dropout):
    layer = nn.TransformerEncoderLayer(4, 2, 6, dropout, batch_first=True)
    return nn.TransformerEncoder(layer, 2), "layers.1.linear1", (2, 5, 4)


def recurrence(m, x):
    h = m.a(x[:, 0]).relu()
    for step in x[:, 1:].unbind(1):
        h = F.relu(m.a(step) + m.r(h))
    return m.b(h)


def auxiliary(m, x):
    h = m.a(x).relu()
    return m.b(h) + m.aux(h) if m.training else m.b(h)


SOURCE, TARGET = torch.tensor([[0, 1, 1, 3, 4, 4, 2], [1, 0, 2, 2, 0, 3, 2]])
ADJACENCY = torch.sparse_coo_tensor(
    torch.stack([TARGET, SOURCE]), torch.arange(7.0).double() / 7, (5, 5), check_invariants=True
)


def between(function):
    return dense(lambda m, x: m.b(function(m.a(x).relu())))


def scattered(h):
    index = TARGET[:, None].expand(-1, h.size(1))
    return h.new_zeros(h.shape).scatter_reduce_(0, index, h[SOURCE], "amax")


def segnet(layer):
    def forward(m, x):
        h, where = F.max_pool2d(m.down(x).relu(), 2, return_indices=True)
        return m.out(F.max_unpool2d(m.up(m.low(h).relu()), where, 2))

    net = Net(forward, down=C2(1, 3, 1), low=C2(3, 5, 1), up=C2(5, 3, 1), out=C2(3, 1, 1))
    return net, layer, (2, 1, 4, 6)


def zero_state(m, x):
    h = torch.zeros(len(x), m.r.in_features).to(x)
    states = x.new_zeros(*x.shape[:2], m.r.in_features)
    for t in range(x.shape[1]):
        states[:, t] = h = F.relu(m.a(x[:, t]) + m.r(h))
    return m.b(states)


def einsum_attention(m, x):
    weights = torch.einsum("bid,bjd->bij", m.q(x), m.k(x)).softmax(-1)
    return m.o(torch.einsum("...ij,...jd", weights, m.v(x)).transpose(1, 2))


def by_hand(forward):
    class Affine(nn.Module):
        def __init__(self, inputs, outputs):
            super().__init__()
            self.weight = nn.Parameter(torch.randn(outputs, inputs))
            self.bias = nn.Parameter(torch.randn(outputs))

        def forward(self, x):
            return forward(x, self.weight, self.bias)

    return Seq(Affine(3, 4), nn.ReLU(), Affine(4, 2)), "0", (5, 3)


def changed(change):
    model = Seq(C1(2, 4, 2), nn.LeakyReLU(), nn.Flatten(), L(8, 2))
    change(model[0]), change(model[3])
    return model, "0", (4, 2, 3)


def prune_half(layer):
    prune.random_unstructured(layer, "weight", 0.4)
    prune.random_unstructured(layer, "bias", 0.4)


def slope(m, x):
    x = x.requires_grad_()
    u = m.b(F.leaky_relu(m.a(x), inplace=True)).tanh()
    return torch.autograd.grad(u.sum(), x, create_graph=True)[0]


KEEPS_PATH = {
    "index_add": lambda: between(lambda h: torch.zeros_like(h).index_add(0, TARGET, h[SOURCE])),
    "scatter_reduce": lambda: between(scattered),
    "sparse.mm": lambda: between(lambda h: torch.sparse.mm(ADJACENCY, h)),
    "sparse @": lambda: between(lambda h: ADJACENCY @ h),
    "einsum over nodes": lambda: between(lambda h: torch.einsum("ij,jk", ADJACENCY.to_dense(), h)),
    "where": lambda: between(lambda h: torch.where(TARGET[:5, None] > 0, h, 0)),
    "unpooling": lambda: segnet("down"),
    "unpooling, second writer": lambda: segnet("up"),
    "state of zeros": lambda: (Net(zero_state, a=L(3, 4), r=L(4, 4), b=L(4, 2)), "a", (5, 3, 3)),
    "keys by einsum": lambda: attention("k", forward=einsum_attention),
    "values by einsum": lambda: attention("v", forward=einsum_attention),
    "weights by einsum": lambda: by_hand(lambda x, w, b: torch.einsum("oi,ni->no", w, x) + b),
    "weights by addmm": lambda: by_hand(lambda x, w, b: torch.addmm(b, x, w.t())),
    "weights on the left": lambda: by_hand(lambda x, w, b: (w @ x.T).T + b),
    "scaled weights": lambda: by_hand(lambda x, w, b: F.linear(x, 0.3 * w, b / 2)),
    "pruned": lambda: changed(prune_half),
    "weight norm": lambda: changed(parametrizations.weight_norm),
    "weight norm of the whole": lambda: changed(partial(parametrizations.weight_norm, dim=None)),
    "differentiates inside": lambda: dense(slope),
    "mlp": lambda: (Seq(L(3, 4), nn.ReLU(), L(4, 4), nn.LeakyReLU(0.2), L(4, 2)), "2", (5, 3)),
    "no biases": lambda: (Seq(L(3, 4, False), nn.ReLU(True), L(4, 2, False)), "0", (5, 3)),
    "no batch axis": lambda: (Seq(L(3, 4), nn.ReLU(), L(4, 2)), "0", (3,)),
    "one unit": lambda: (Seq(L(1, 1), nn.LeakyReLU(), L(1, 1)), "0", (5, 1)),
    "no activation": lambda: (Seq(L(3, 4), nn.Identity(), L(4, 2), nn.Tanh()), "0", (5, 3)),
    "shared PReLU": lambda: (Seq(L(3, 4), nn.PReLU(), L(4, 2)), "0", (5, 3)),
    "torch.relu": lambda: dense(lambda m, x: m.b(torch.relu(m.a(x))).log_softmax(1)),
    "relu_": lambda: dense(lambda m, x: m.b(m.a(x).relu_())),
    "F.leaky_relu": lambda: dense(lambda m, x: m.b(2 * F.leaky_relu(m.a(x), 0.1, True) / 3)),
    "clamp": lambda: dense(lambda m, x: m.b(m.a(x).clamp(min=0))),
    "maximum": lambda: dense(lambda m, x: m.b(torch.max(h := m.a(x), torch.zeros_like(h)))),
    "F.linear": lambda: dense(lambda m, x: F.linear(m.a(x).relu(), m.b.weight, m.b.bias)),
    "transposed weight": lambda: dense(lambda m, x: m.a(x).relu() @ m.b.weight.T + m.b.bias),
    "with the input": lambda: dense(lambda m, x: m.b(torch.cat((x, m.a(x).relu(), x), -1)), 10),
    "siamese": lambda: dense(lambda m, x: m.b(m.a(x).relu() - m.a(x.flip(1)).relu())),
    "sum()": lambda: dense(lambda m, x: m.b(sum(m.a(k * x).relu() for k in (1, -2)))),
    "stack": lambda: dense(lambda m, x: m.b(torch.stack([m.a(x), m.a(-x)]).relu().mean(0))),
    "cat of batches": lambda: dense(lambda m, x: m.b(torch.cat([m.a(x), m.a(-x)]).relu())),
    "stack, flatten": lambda: dense(
        lambda m, x: m.b(torch.stack([m.a(x), m.a(-x)], 1).relu().flatten(1)), 8
    ),
    "conv1d": lambda: (Seq(C1(2, 3, 2), nn.ReLU(), nn.MaxPool1d(2), C1(3, 2, 2)), "0", (4, 2, 9)),
    "conv3d": lambda: (
        Seq(nn.Conv3d(1, 3, 2), nn.ReLU(), nn.AvgPool3d((1, 1, 2)), nn.Flatten(), L(36, 2)),
        "0",
        (2, 1, 3, 4, 5),
    ),
    "padding": lambda: (
        Seq(
            C2(2, 3, 1), nn.ReLU(), nn.ZeroPad2d(1), C2(3, 2, 3, padding=1, padding_mode="reflect")
        ),
        "0",
        (2, 2, 3, 4),
    ),
    "view": lambda: conv(lambda m, x: m.b(m.a(x).relu().view(x.size(0), -1)), 36),
    "view by in_features": lambda: conv(lambda m, x: m.b(m.a(x).view(-1, m.b.in_features)), 36),
    "channels last": lambda: conv(lambda m, x: m.b(m.a(x).permute(0, 2, 3, 1).flatten(1)), 36),
    "tokens": lambda: conv(lambda m, x: m.b(m.a(x).relu().flatten(2).mT[:, -1]), 3),
    "squeeze": lambda: conv(lambda m, x: m.b(F.adaptive_max_pool2d(m.a(x), 1).squeeze()), 3),
    "two pools": lambda: conv(two_pools, 6),
    "one channel": lambda: conv(lambda m, x: m.b(m.a(x).relu().flatten(1)), 12, 1),
    "one channel last": lambda: conv(
        lambda m, x: m.b(m.a(x).relu().permute(0, 2, 3, 1).flatten(1)), 12, 1
    ),
    "one channel, two pools": lambda: conv(two_pools, 2, 1),
    "one channel to conv": lambda: (Seq(C2(1, 1, 2), nn.ReLU(), C2(1, 1, 2)), "0", (2, 1, 4, 5)),
    "inside a residual block": lambda: residual("b"),
    "residual stream": lambda: residual("a"),
    "residual stream, second writer": lambda: residual("c"),
    "u-net skip": lambda: unet("down"),
    "u-net bottom": lambda: unet("low"),
    "transposed convolution": lambda: unet("up"),
    "recurrence": lambda: (Net(recurrence, a=L(3, 4), r=L(4, 4), b=L(4, 2)), "a", (5, 3, 3)),
    "auxiliary head": lambda: (Net(auxiliary, a=L(3, 4), b=L(4, 2), aux=L(4, 2)), "a", (5, 3)),
    "queries": lambda: attention("q"),
    "values": lambda: attention("v"),
    "keys, functional": lambda: attention("k", fused=True),
    "values, functional": lambda: attention("v", fused=True),
    "feed-forward block": lambda: encoder(0.0),
    "norms elsewhere": lambda: (
        Seq(nn.BatchNorm1d(3), L(3, 4), nn.ReLU(), L(4, 3), nn.LayerNorm(3), nn.GELU()),
        "1",
        (5, 3),
    ),
}
LEAVES_PATH = {
    "layer scale": lambda: (
        Net(lambda m, x: m.b(m.a(x) * m.g), a=L(3, 4), g=nn.Parameter(torch.rand(4)), b=L(4, 2)),
        "a",
        (5, 3),
    ),
    "dropout": lambda: (Seq(L(3, 4), nn.ReLU(), nn.Dropout(), L(4, 2)), "0", (5, 3)),
    "F.dropout2d": lambda: conv(
        lambda m, x: m.b(F.dropout2d(m.a(x), 0.3, m.training).flatten(1)), 36
    ),
    "PReLU by channel": lambda: (Seq(C2(2, 3, 1), nn.PReLU(3), C2(3, 2, 1)), "0", (2, 2, 3, 4)),
    "BatchNorm": lambda: (Seq(L(3, 4), nn.BatchNorm1d(4), nn.ReLU(), L(4, 2)), "0", (5, 3)),
    "BatchNorm after ReLU": lambda: (
        Seq(L(3, 4), nn.ReLU(), nn.BatchNorm1d(4), L(4, 2)),
        "0",
        (5, 3),
    ),
    "BatchNorm, no gain": lambda: (
        Seq(L(3, 4), nn.BatchNorm1d(4, affine=False), nn.ReLU(), L(4, 2)),
        "0",
        (5, 3),
    ),
    "BatchNorm, one channel": lambda: (
        Seq(C2(2, 1, 1), nn.BatchNorm2d(1), nn.ReLU(), nn.Flatten(), L(12, 2)),
        "0",
        (3, 2, 3, 4),
    ),
    "BatchNorm after flatten": lambda: (
        Seq(C2(2, 3, 3), nn.ReLU(), nn.Flatten(), nn.BatchNorm1d(6), L(6, 2)),
        "0",
        (4, 2, 4, 3),
    ),
    "InstanceNorm": lambda: (Seq(C1(2, 3, 1), nn.InstanceNorm1d(3), C1(3, 2, 1)), "0", (2, 2, 6)),
    "pre-activation": lambda: (
        Net(pre_activation, a=L(3, 4), bn=nn.BatchNorm1d(4), b=L(4, 3), c=L(4, 3), d=L(3, 2)),
        "a",
        (5, 3),
    ),
    "ResNet block": lambda: resnet("c1"),
    "ResNet stream": lambda: resnet("stem"),
    "depthwise": lambda: (
        Seq(C2(2, 3, 1), nn.ReLU(), C2(3, 3, 2, groups=3), nn.ReLU(), C2(3, 2, 1)),
        "0",
        (2, 2, 3, 4),
    ),
    "feed-forward block with dropout": lambda: encoder(0.1),
}


@pytest.fixture(params=[*KEEPS_PATH, *LEAVES_PATH])
def case(request):
    """A float64 model in evaluation mode, with no gain or statistic left at its default."""
    with seeded(0), torch.no_grad():
        model, layer, shape = (KEEPS_PATH | LEAVES_PATH)[request.param]()
        model.double().eval()
        for module in model.modules():
            if isinstance(module, nn.modules.batchnorm._BatchNorm | nn.PReLU):
                for tensor in module.state_dict().values():
                    if tensor.is_floating_point():
                        tensor.uniform_(0.2, 1.5)
        return Case(model, layer, torch.randn(shape).double(), request.param in KEEPS_PATH)


@pytest.fixture
def net():
    return Net


@pytest.fixture(autouse=True)
def _seeded():
    with seeded(0):
        yield
