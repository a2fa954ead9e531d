"""Wider networks with the same function: three critical embeddings, and the zero-output lift."""

import math
from collections.abc import Sequence, Sized
from numbers import Integral
from typing import Any

import torch
from torch import Tensor, nn

from nntheory.core.arguments import as_count, require_numbers
from nntheory.core.arrays import as_tensor
from nntheory.core.seeds import torch_generator
from nntheory.lifting._network import HypothesisError, network, parts


def _one_each(name: str, values: Sequence[Any], weights: Sequence[Tensor]) -> None:
    if not isinstance(values, Sized):
        raise ValueError(f"{name} must be a list with an entry for each hidden layer, not {values}")
    if len(values) != len(weights) - 1:
        raise ValueError(
            f"{name} needs an entry for each of the {len(weights) - 1} hidden layer(s), "
            f"not {len(values)}"
        )


def _copy_and_share(
    sources: Sequence[int | None], shares: Sequence[float], narrow: Tensor
) -> tuple[Tensor, Tensor]:
    """Return E, which copies the narrow layer's outputs, and B, which shares out its gradients."""
    width = len(narrow)
    if set(sources) - {None} != set(range(width)):
        raise ValueError(
            f"sources must name each of the layer's units, 0 to {width - 1}, and no other; "
            f"got {list(sources)}"
        )
    if len(shares) != len(sources):
        raise ValueError(f"{len(sources)} sources need as many shares, not {len(shares)}")
    copies = narrow.new_tensor([[source == unit for unit in range(width)] for source in sources])
    for unit in range(width):
        mine = [share for share, source in zip(shares, sources, strict=True) if source == unit]
        if not all(map(math.isfinite, mine)) or abs(sum(mine) - 1) > 1e-14 * sum(map(abs, mine)):
            raise ValueError(f"the shares of unit {unit}'s copies must sum to 1, not {sum(mine)}")
    return copies, copies * narrow.new_tensor(shares)[:, None]


def compatible_embedding(
    model: nn.Module,
    sources: Sequence[Sequence[int | None]],
    shares: Sequence[Sequence[float]],
    *,
    mixing: float = 0.0,
    seed: int = 0,
) -> nn.Sequential:
    """Return a wider network that has the same function, and is critical whenever `model` is.

    In hidden layer l, wide neuron k copies the narrow unit `sources[l][k]` and takes the part
    `shares[l][k]` of its outgoing weights; the shares of a unit's copies sum to 1. A source of
    `None` is a null neuron, which needs σ(0) = 0. With E the matrix that copies and B the one that
    shares, each weight matrix becomes E·W·Bᵀ + (I − EBᵀ)·G·(I − EBᵀ). G is normal with standard
    deviation `mixing`; its term joins two widened layers and reaches neither the output nor the
    gradient.

    >>> wide = compatible_embedding(network([[[2.0]], [[4.0]]]), [[0, 0, None]], [[0.25, 0.75, 0]])
    >>> wide[2].weight.tolist()
    [[1.0, 3.0, 0.0]]
    """
    weights, activation = parts(model)
    require_numbers(mixing=mixing)
    _one_each("sources", sources, weights)
    _one_each("shares", shares, weights)
    sources = [list(layer) for layer in sources]
    shares = [as_tensor(layer, "shares", torch.float64).flatten().tolist() for layer in shares]
    if any(None in layer for layer in sources) and activation(torch.zeros(1)).item() != 0:
        raise HypothesisError(
            f"a null neuron needs σ(0) = 0, which {activation} breaks; split a unit instead"
        )
    inputs = torch.eye(weights[0].shape[1]).to(weights[0])
    outputs = torch.eye(len(weights[-1])).to(weights[0])
    hidden = map(_copy_and_share, sources, shares, weights)
    maps = [(inputs, inputs), *hidden, (outputs, outputs)]
    unseen = [torch.eye(len(copies)).to(copies) - copies @ share.T for copies, share in maps]
    generator = torch_generator(seed)
    wide = []
    for layer, weight in enumerate(weights):
        shared = maps[layer + 1][0] @ weight @ maps[layer][1].T
        noise = torch.randn(shared.shape, generator=generator, dtype=torch.float64).to(weight)
        wide.append(shared + mixing * unseen[layer + 1] @ noise @ unseen[layer])
    return network(wide, activation)


def _add_neuron(model: nn.Module, layer: int, unit: int | None, share: float) -> nn.Sequential:
    widths = [len(weight) for weight in parts(model)[0][:-1]]
    require_numbers(layer=layer, unit=0 if unit is None else unit, share=share)
    if not 0 <= layer < len(widths):
        raise ValueError(f"layer counts hidden layers, from 0 to {len(widths) - 1}; got {layer}")
    layer = as_count(layer, "layer", 0)
    if unit is not None and not 0 <= unit < widths[layer]:
        raise ValueError(f"layer {layer} has the units 0 to {widths[layer] - 1}, not {unit}")
    unit = None if unit is None else as_count(unit, "unit", 0)
    sources: list[list[int | None]] = [list(range(width)) for width in widths]
    shares = [[1.0] * width for width in widths]
    sources[layer].append(unit)
    shares[layer].append(1 - share)
    if unit is not None:
        shares[layer][unit] = share
    return compatible_embedding(model, sources, shares)


def split_embedding(model: nn.Module, layer: int, unit: int, share: float = 0.5) -> nn.Sequential:
    """Append a copy of a hidden unit, and divide its outgoing weights `share` : 1 − `share`.

    `layer` counts hidden layers from 0, and `share` is any real number.

    >>> split_embedding(network([[[2.0]], [[4.0]]]), 0, 0, share=2)[2].weight.tolist()
    [[8.0, -4.0]]
    """
    return _add_neuron(model, layer, unit, share)


def null_embedding(model: nn.Module, layer: int) -> nn.Sequential:
    """Append to a hidden layer a neuron whose weights are all zero. This needs σ(0) = 0.

    >>> null_embedding(network([[[2.0]], [[4.0]]]), 0)[0].weight.tolist()
    [[2.0], [0.0]]
    """
    return _add_neuron(model, layer, None, 1.0)


def zero_output_lift(model: nn.Module, incoming: Sequence[Any], *, seed: int = 0) -> nn.Sequential:
    """Append neurons that no old neuron and no output reads: form (2) of the paper, at any depth.

    The function is kept, but criticality in general is not. `incoming` has an entry for each hidden
    layer: the new neurons' weights, a row each and a column for each neuron of the widened layer
    below; or a count, 0 included, of neurons to draw from N(0, 1). Those drawn for the last
    hidden layer are identical, as in the paper, so together they set one condition an output.

    >>> wide = zero_output_lift(network([[[1.0]], [[1.0]]]), [[[0.5]]])
    >>> wide[0].weight.tolist(), wide[2].weight.tolist()
    ([[1.0], [0.5]], [[1.0, 0.0]])
    """
    weights, activation = parts(model)
    _one_each("incoming", incoming, weights)
    generator = torch_generator(seed)
    for layer, entry in enumerate(incoming):
        fan_in = weights[layer].shape[1]
        if isinstance(entry, Integral) and int(entry) >= 0:
            rows = torch.randn(int(entry), fan_in, generator=generator, dtype=torch.float64)
            if layer == len(incoming) - 1:
                rows = rows[:1].repeat(len(rows), 1)
        else:
            rows = torch.atleast_2d(as_tensor(entry, f"incoming[{layer}]", torch.float64))
            if (
                isinstance(entry, Integral)
                or rows.shape[1:] != (fan_in,)
                or not rows.isfinite().all()
            ):
                raise ValueError(
                    f"incoming[{layer}] must be a count, or finite rows of {fan_in} weight(s), "
                    "one for each neuron of the widened layer below"
                )
        weights[layer] = torch.cat([weights[layer], rows.to(weights[layer])])
        weights[layer + 1] = nn.functional.pad(weights[layer + 1], (0, len(rows)))
    return network(weights, activation)
