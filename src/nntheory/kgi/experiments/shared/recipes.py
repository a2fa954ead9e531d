"""The multilayer perceptrons that the chapters compare."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from nntheory.core.arguments import as_count
from nntheory.core.networks import mlp
from nntheory.core.seeds import torch_generator
from nntheory.kgi import Residual, baseline_, initialize_
from nntheory.kgi._layers import run


@dataclass(frozen=True)
class Recipe:
    """An architecture and its initialisation. The defaults give the paper's baseline.

    `depth` counts activated layers, so the paper's size (W, H) has depth H + 1. `norm` goes before
    each activation, and `residual` makes each hidden layer but the first x + σ(Wx + b). `centred`
    feeds the network 2x − 1. `start` draws the parameters, after which `mode`, if given, applies
    `kgi.initialize_` with `perturbation`, `bounds`, `through_norm` and `eta`. `bounds` may be the
    paper's for this activation, or taken from the data, as they always are in neuron mode.

    Two fields make controls. `other_seeds` gives an independent draw from the same seed. `shuffle`
    undoes the gathering, by dealing each layer's "biases", or the "changes" that `mode` made, to
    its neurons in a random order.
    """

    width: int = 25
    depth: int = 4
    activation: str = "relu"
    norm: Literal["batch", "layer"] | None = None
    residual: bool = False
    centred: bool = False
    start: Literal["baseline", "default", "he", "lsuv"] = "baseline"
    mode: Literal["weight", "bias", "neuron"] | None = None
    perturbation: float = 0.2
    bounds: Literal["paper", "data"] | tuple[float, float] = "paper"
    through_norm: bool = False
    other_seeds: bool = False
    eta: float = 1
    shuffle: Literal["changes", "biases"] | None = None

    def inputs(self, x: Tensor) -> Tensor:
        """Return what the network is fed for the points `x`."""
        return 2 * x - 1 if self.centred else x

    def build(self, x: Tensor, seed: int) -> nn.Sequential:
        """Return the network for training points `x`, in their dtype.

        Recipes that differ only from `mode` on start from the same parameters for the same seed.

        >>> Recipe(width=3, depth=1, mode="weight").build(torch.rand(5, 2), seed=0)[0]
        Linear(in_features=2, out_features=3, bias=True)
        """
        generator = torch_generator(seed)
        draws = torch.randint(2**31, (2, 2), generator=generator)[int(self.other_seeds)].tolist()
        model = self._architecture(x.shape[1], draws[0]).to(x.dtype)
        generator.manual_seed(draws[1])
        x = self.inputs(x)
        linear = {name: m for name, m in model.named_modules() if isinstance(m, nn.Linear)}
        if self.start == "baseline":
            baseline_(model, generator=generator)
        elif self.start == "he":
            for layer in linear.values():
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu", generator=generator)
                nn.init.zeros_(layer.bias)
        elif self.start == "lsuv":
            _lsuv_(model, x, generator)
        elif self.start != "default":
            raise ValueError(f"unknown start {self.start!r}; choose baseline, default, he or lsuv")
        before = {p: p.detach().clone() for p in model.parameters()}
        if self.mode is not None:
            bounds = self._bounds(list(linear))
            initialize_(
                model,
                bounds=bounds,
                example_input=x if bounds is None else None,
                mode=self.mode,
                perturbation=self.perturbation,
                eta=self.eta,
                generator=generator,
                through_norm=self.through_norm,
            )
        if self.shuffle is not None:
            for layer in linear.values():
                _shuffle_(layer, self.shuffle, before, generator)
        return model

    def _architecture(self, inputs: int, seed: int) -> nn.Sequential:
        widths = [inputs, *[self.width] * as_count(self.depth, "depth", 0), 1]
        model = mlp(widths, self.activation, seed=seed, dtype=torch.float32, norm=self.norm)
        if not self.residual:
            return model
        layers, size = list(model), 3 if self.norm else 2
        blocks = [Residual(*layers[i : i + size]) for i in range(size, len(model) - 1, size)]
        return nn.Sequential(*layers[:size], *blocks, layers[-1])

    def _bounds(self, names: list[str]) -> dict[str, tuple[float, float]] | None:
        if self.mode == "neuron" or self.bounds == "data":
            return None
        if self.bounds != "paper":
            return dict.fromkeys(names, self.bounds)
        first = (0.0, 1.0) if self.activation == "gelu" else (0.2, 0.8)
        later = (-0.8, 0.8) if self.activation == "tanh" else first
        return dict.fromkeys(names, later) | {names[0]: first}


def _lsuv_(model: nn.Module, x: Tensor, generator: torch.Generator) -> None:
    """Draw orthogonal weights and zero biases, then scale each layer's output to variance 1."""

    def draw(layer: nn.Linear, inputs: Tensor) -> None:
        nn.init.orthogonal_(layer.weight, generator=generator)
        nn.init.zeros_(layer.bias)
        layer.weight.div_(layer.forward(inputs).std().item() or 1)

    run(model, x, before=lambda m, inputs: draw(m, inputs) if isinstance(m, nn.Linear) else None)


@torch.no_grad()
def _shuffle_(
    layer: nn.Linear, what: str, before: dict[nn.Parameter, Tensor], generator: torch.Generator
) -> None:
    """Give each neuron another's bias, or another's change from `before`."""
    order = torch.randperm(layer.out_features, generator=generator)
    if what == "biases":
        layer.bias.copy_(layer.bias[order])
    elif what == "changes":
        for parameter in layer.parameters():
            parameter.copy_(before[parameter] + (parameter - before[parameter])[order])
    else:
        raise ValueError(f"unknown shuffle {what!r}; choose changes or biases")


def settle_statistics_(model: nn.Module, x: Tensor) -> nn.Module:
    """Put `model` in evaluation mode, with BatchNorm's statistics exactly those of the batch `x`.

    Running averages lag behind the weights, which would handicap BatchNorm in a comparison.
    """
    statistics = {}

    def record(module: nn.Module, values: Tensor) -> None:
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
            statistics[module] = torch.var_mean(values.transpose(0, 1).flatten(1), 1, correction=0)

    run(model.train(), x, before=record)
    for norm, (variance, mean) in statistics.items():
        norm.running_var, norm.running_mean = variance, mean
    return model.eval()
