"""Models and inputs as people really write them. Every call that takes a model meets them all.

Each model computes the same function as `plain()`, a 3-4-5-2 network with the linear layers `a`,
`b` and `c`, so the answer for the plain one is the oracle. The fixture `awkward` is a builder:
`awkward(activation, widths, bias, dtype)` gives a `Case`. The fixture `form` turns a tensor into
another kind of input that holds the same numbers, and `unusable` is an input that holds none.
"""

import threading
import types
import warnings
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.nn.utils import parametrize, prune

from nntheory.core.seeds import seeded


class Net(nn.Module):
    def __init__(self, activation, widths, bias):
        super().__init__()
        self.a = nn.Linear(widths[0], widths[1], bias)
        self.b = nn.Linear(widths[1], widths[2], bias)
        self.c = nn.Linear(widths[2], widths[3], bias)
        self.first, self.second = activation(), activation()

    def hidden(self, x):
        return self.second(self.b(self.first(self.a(x))))

    def forward(self, x):
        return self.c(self.hidden(x))


class Delegating(Net):
    def forward(self, x):
        return self.tail(self.hidden(x))


def lambda_over_self(make):
    net = make(Delegating)
    net.tail = lambda h: net.c(h)
    return net


def closure_over_parameters(make):
    net = make(Delegating)
    weight, bias = net.c.weight, net.c.bias
    net.tail = lambda h, bias=bias: nn.functional.linear(h, weight, bias)
    return net


def global_variable(make):
    net = make(Delegating)
    net.tail = eval("lambda h: net.c(h)", {"net": net, "__name__": "__main__"})  # as in a notebook
    return net


def partial_of_a_closure(make):
    net = make(Delegating)
    net.tail = partial(lambda gain, h: gain * net.c(h), 1.0)
    return net


def patched_forward(make):
    net = make(Net)
    before = net.c.forward
    net.c.forward = types.MethodType(lambda self, h: before(h), net.c)
    return net


def hook_that_calls_a_layer(make):
    net = make(Delegating)
    net.tail = nn.Identity()
    net.tail.register_forward_hook(lambda module, args, output: net.c(output))
    return net


def logging_hook(make):
    net, log = make(Net), []
    net.first.register_forward_hook(lambda module, args, output: log.append(output.std().item()))
    return net


def kept_activations(make):
    class Keeping(Net):
        def forward(self, x):
            self.last = self.hidden(x)
            self.seen = {"hidden": [self.last]}
            return self.c(self.last)

    net = make(Keeping)
    net(net.a.weight.new_ones(2, net.a.in_features))
    return net


def holds_a_lock(make):
    net = make(Net)
    net.lock, net.library = threading.Lock(), torch
    return net


def pruned(make):
    net = make(Net)
    prune.identity(net.c, "weight")
    return net


def parametrised(make):
    net = make(Net)
    parametrize.register_parametrization(net.c, "weight", nn.Identity())
    return net


def strided_weights(make):
    net = make(Net)
    net.b.weight.data = net.b.weight.data.T.contiguous().T
    return net


def compiled(make):
    return torch.compile(make(Net), backend="aot_eager")


def data_parallel(make):
    return nn.DataParallel(make(Net))


def edits_its_input(make):
    class Editing(Net):
        def forward(self, x):
            return super().forward(x.mul_(2) / 2)

    return make(Editing)


def makes_tensors(make):
    class Making(Net):
        def forward(self, x):
            state = torch.zeros(len(x), 1) @ self.constant
            return super().forward((x.float() @ torch.eye(x.shape[1]) + state).to(self.kind))

    net = make(Making)
    net.constant, net.kind = torch.ones(1, net.a.in_features), net.a.weight.dtype
    return net


def differentiates_inside(make):
    class Differentiating(Net):
        def forward(self, x):
            t = torch.ones_like(x[:, :1]).requires_grad_()
            u = t * super().forward(x)
            slopes = [torch.autograd.grad(v.sum(), t, create_graph=True)[0] for v in u.unbind(1)]
            return torch.cat(slopes, dim=1)

    return make(Differentiating)


class Conv1D(nn.Module):
    """Hugging Face's linear layer, whose weight has a column for each output."""

    def __init__(self, linear):
        super().__init__()
        self.nf, self.nx = linear.out_features, linear.in_features
        self.weight = nn.Parameter(linear.weight.detach().T.contiguous())
        zeros = torch.zeros_like(linear.weight[:, 0])
        trained = linear.bias is not None
        self.bias = nn.Parameter(linear.bias.detach() if trained else zeros, trained)

    def forward(self, x):
        size = (*x.size()[:-1], self.nf)
        return torch.addmm(self.bias, x.view(-1, x.size(-1)), self.weight).view(size)


def conv1d(make):
    net = make(Net)
    net.a, net.b, net.c = map(Conv1D, (net.a, net.b, net.c))
    return net


def weight_normed(make):
    """The same function, in other coordinates: derivatives by the parameters differ."""
    net = make(Net)
    with warnings.catch_warnings(action="ignore"):
        nn.utils.weight_norm(net.c)
    return net


MODELS = [
    *(lambda_over_self, closure_over_parameters, global_variable, partial_of_a_closure),
    *(patched_forward, hook_that_calls_a_layer, logging_hook, kept_activations, holds_a_lock),
    *(pruned, parametrised, weight_normed, strided_weights, compiled, data_parallel),
    *(edits_its_input, makes_tensors, differentiates_inside, conv1d),
]


@dataclass
class Case:
    kind: str  # the name of its builder
    model: nn.Module
    plain: nn.Sequential  # with the layers "0", "2" and "4"
    x: torch.Tensor

    def __post_init__(self):
        self._state = {name: p.detach().clone() for name, p in self.model.named_parameters()}
        self._x = self.x.clone()

    def name(self, layer):
        """Return what `named_modules()` calls the layer "a", "b" or "c"."""
        return next(n for n, _ in self.model.named_modules() if n.split(".")[-1] == layer)

    def assert_untouched(self):
        assert torch.equal(self.x, self._x)
        assert all(module.training for module in self.model.modules())
        for name, parameter in self.model.named_parameters():
            assert parameter.grad is None and parameter.dtype == self._state[name].dtype
            assert torch.equal(parameter, self._state[name])


@pytest.fixture(params=[builder.__name__ for builder in MODELS])
def awkward(request):
    def build(activation=nn.ReLU, widths=(3, 4, 5, 2), bias=True, dtype=torch.float32):
        def make(kind):
            with seeded(0):
                return kind(activation, widths, bias).to(dtype)

        net = make(Net)
        plain = nn.Sequential(net.a, net.first, net.b, net.second, net.c)
        with seeded(1):
            x = torch.randn(12, widths[0]).to(dtype)
        return Case(request.param, globals()[request.param](make), plain, x)

    return build


def _table(tensor):
    index = [f"row {k}" for k in range(len(tensor), 0, -1)]
    return (pd.Series if tensor.ndim == 1 else pd.DataFrame)(tensor.numpy(), index=index)


def _in_inference_mode(tensor):
    with torch.inference_mode():
        return tensor.clone()


FORMS = {
    "requires a gradient": lambda t: t.clone().requires_grad_(t.is_floating_point()),
    "has a history": lambda t: t.clone().requires_grad_(t.is_floating_point()) * 1,
    "from inference mode": _in_inference_mode,
    "array": lambda t: t.numpy().copy(),
    "reversed view": lambda t: t.flip(0).numpy()[::-1],
    "read-only": lambda t: np.broadcast_to(t.numpy(), t.shape),
    "big-endian": lambda t: t.numpy().astype(t.numpy().dtype.newbyteorder(">")),
    "objects": lambda t: t.numpy().astype(object),
    "table with labels": _table,
    "table with a shuffled index": lambda t: _table(t).set_axis(range(len(t) + 4, 4, -1)),
    "nullable table": lambda t: _table(t).astype("Float64" if t.is_floating_point() else "Int64"),
    "list": lambda t: t.tolist(),
}
UNUSABLE = {
    "none": None,
    "text": "data.csv",
    "loader": torch.utils.data.DataLoader(range(4)),
    "ragged": [[1.0, 2.0, 3.0], [1.0]],
    "table with text": pd.DataFrame({"a": [1.0], "b": [2.0], "c": ["cat"]}),
    "masked": np.ma.masked_equal([[1.0, 2.0, 3.0]], 2.0),
}


@pytest.fixture(params=FORMS.values(), ids=FORMS)
def form(request):
    """A function from a vector or a matrix to another kind of input with the same numbers."""
    return request.param


@pytest.fixture(params=UNUSABLE.values(), ids=UNUSABLE)
def unusable(request):
    return request.param
