"""Trace a model and return the units of one of its layers."""

import difflib
import warnings
from collections import defaultdict

from torch import nn

from nntheory.embedding._map import named_tensors
from nntheory.embedding._tracing.probe import Probe, tensors_in
from nntheory.embedding._tracing.rules import Tracer
from nntheory.embedding._tracing.wiring import Units

_Convolution = nn.modules.conv._ConvNd


def require_layer(model: nn.Module, layer: str) -> None:
    """Raise ValueError unless `layer` names a linear layer or a convolution of `model`."""
    modules = dict(model.named_modules(remove_duplicate=False))
    names = [name for name, found in modules.items() if isinstance(found, nn.Linear | _Convolution)]
    if not isinstance(layer, str) or layer not in modules:
        nearest = difflib.get_close_matches(str(layer), names, n=5, cutoff=0)
        raise ValueError(
            f"the model has no layer {layer!r}; give a name from named_modules(), such as {nearest}"
        )
    if any(
        isinstance(modules[n], nn.MultiheadAttention) for n in (layer, layer.rpartition(".")[0])
    ):
        raise ValueError(
            f"layer {layer!r} belongs to a fused nn.MultiheadAttention, whose widths are tied "
            "together; write the attention with separate nn.Linear layers"
        )
    if layer not in names:
        raise ValueError(
            f"layer {layer!r} is a {type(modules[layer]).__name__}; name the nn.Linear or the "
            "convolution that writes the units"
        )
    if "weight" not in dict(modules[layer].named_parameters(recurse=False)):
        raise ValueError(
            f"layer {layer!r} computes its weights (weight norm, pruning or another "
            "parametrisation); remove that first"
        )


def find_units(model: nn.Module, probe: Probe, layer: str) -> Units:
    """Return every slice that belongs to a unit of `layer`, with the obstacles met on the way."""
    tracer = Tracer(named_tensors(probe.model))
    wiring = tracer.wiring
    wiring.misused |= _ties(model)
    for training in probe.modes:
        for output in tensors_in(probe.run(probe.model, training, tracer)):
            reason = "they reach the model's output, which would get wider; split a hidden layer"
            wiring.block(tracer.take(output), reason)

    module = probe.model.get_submodule(layer)
    weight = tracer.names.get(id(module.weight), "")
    dim = int(isinstance(module, _Convolution) and module.transposed and module.groups == 1)
    if (weight, dim) not in wiring.axes:
        reason = wiring.misused.get(weight, "it does not run on example_input; give one that does")
        raise ValueError(f"cannot change layer {layer!r}: {reason}")
    units = wiring.units(layer, wiring.axes[weight, dim][1])
    _mind_idle_layers(probe.model, tracer, units)
    return units


def _ties(model: nn.Module) -> dict[str, str]:
    """Return the parameters that share their memory with another, each with a reason."""
    owners = defaultdict(list)
    for prefix, module in model.named_modules():
        for name, parameter in module.named_parameters(prefix, False, remove_duplicate=False):
            owners[parameter.data_ptr()].append(name)
    return {
        name: f"{' and '.join(map(repr, names))} are tied weights; give each its own copy"
        for names in owners.values()
        if len(names) > 1
        for name in names
    }


def _mind_idle_layers(model: nn.Module, tracer: Tracer, units: Units) -> None:
    """A layer that did not run may read the units on another input, and would not be widened."""
    lengths = {len(axis.unit) for axis in units.axes}
    idle = [
        name
        for name, module in model.named_modules()
        if isinstance(module, nn.Linear | _Convolution)
        and not {tracer.names[id(parameter)] for parameter in module.parameters()} & tracer.used
        and getattr(module, "in_features", getattr(module, "in_channels", 0)) in lengths
    ]
    doubt = f"layers {idle} did not run on example_input, and have the size to read these units"
    everything = set(range(units.width))
    if idle and tracer.branches:
        reason = (
            f"the forward pass branches on its data, and {doubt}; give an example that runs them"
        )
        units.obstacles.append((everything, reason))
    elif idle:
        warnings.warn(f"{doubt}; they keep their width", stacklevel=4)
