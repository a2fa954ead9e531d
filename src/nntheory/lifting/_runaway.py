"""Weights on their way to infinity, where the loss has levelled out and there is no minimum."""

from collections import defaultdict
from collections.abc import Iterator

import torch
from torch import Tensor

from nntheory.lifting._landscape import Landscape

RESTRAIN = "add weight decay to the objective, or strengthen it, and train again"
LARGE = 100  # a weight of this size is worth a mention, though the data's units may call for it
_LAYERS = 3  # how many are tried, those with the largest weights first


def _groups(landscape: Landscape) -> Iterator[tuple[str, Tensor]]:
    """Yield the name and indices of all weights, of single layers, and of their largest unit."""
    size, shapes = landscape.point.abs(), landscape.shapes
    everything = torch.arange(len(size), device=size.device)
    yield "the weights", everything
    layers: dict[str, list[Tensor]] = defaultdict(list)
    pieces = everything.split([shape.numel() for shape in shapes.values()])
    for (name, shape), piece in zip(shapes.items(), pieces, strict=True):
        if len(piece):
            layers[name.rpartition(".")[0]].append(piece.view(shape[0] if shape else 1, -1))
    largest = {name: max(size[rows].max() for rows in layer) for name, layer in layers.items()}
    for name in sorted(largest, key=largest.__getitem__, reverse=True)[:_LAYERS]:
        where = f"layer {name!r}" if name else "the model"
        yield f"the weights of {where}", torch.cat([rows.flatten() for rows in layers[name]])
        units = torch.cat([rows for rows in layers[name] if len(rows) == len(layers[name][0])], 1)
        unit = int(size[units].amax(dim=1).argmax())
        yield f"the weights of unit {unit} of {where}", units[unit]


def runaway(landscape: Landscape, rise: float = 1e-2) -> str:
    """Say which weights have run off, or return "" if none have.

    They have if shrinking them raises the loss, while making them 2 and 16 times larger changes it
    by under a hundredth as much, and raises it by at most `rise` times as much. At a minimum both
    moves cost alike, and a weight that does not matter costs nothing either way.
    """
    point, value = landscape.point, landscape.value
    if not landscape.gradient.any() and point.abs().max() < LARGE:
        return ""  # level ground that was reached, as with a hinge loss, and not underflow
    for name, indices in _groups(landscape):
        ray = torch.zeros_like(point).index_copy(0, indices, point[indices])
        largest = float(ray.abs().max())
        cost = landscape.value_at(point - ray + ray / max(4, largest)) - value
        if not 1e-2 * abs(value) < cost < torch.inf:
            continue
        changes = (landscape.value_at(point + t * ray) - value for t in (1, 15))
        if all(-1e-2 * cost <= change <= rise * cost for change in changes):
            return (
                f"{name} have run off: the largest is {largest:.3g} in size, and the loss has "
                f"levelled out as they grow, as it does on separable data or at a saturated unit; "
                f"{RESTRAIN}"
            )
    return ""


def suspicion(landscape: Landscape) -> str:
    """Mention weights that are very large, where `runaway` finds no evidence; else return ""."""
    largest = float(landscape.point.abs().max())
    if largest < LARGE:
        return ""
    return (
        f". The largest weight is {largest:.3g} in size: unless the data's units call for that, "
        f"the weights have run off; {RESTRAIN}"
    )
