"""Changes a model's layers one at a time, and keeps the account."""

from collections import defaultdict
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from nntheory.core.models import refresh_weights
from nntheory.kgi import _placement as place
from nntheory.kgi._layers import ChannelNorm, Layer, Norm, assignments
from nntheory.kgi._placement import Box, Placement, Proposal


@dataclass
class Editor:
    """Changes each module at its first visit, keeps the account, and can undo everything."""

    model: nn.Module
    boxes: dict[Layer, Box]
    norms: dict[Layer, Norm]
    mode: str
    perturbation: float
    eta: float
    generator: torch.Generator

    def __post_init__(self) -> None:
        self.names = {module: name for name, module in self.model.named_modules()}
        self.owners: dict[Tensor, list[nn.Module]] = defaultdict(list)
        for module in self.names:
            for parameter in _own_parameters(module):
                self.owners[parameter].append(module)
        self.changed: dict[str, Placement] = {}
        self.skipped: dict[str, str] = {}
        self.saved: dict[Tensor, Tensor] = {}
        self.delegated: set[nn.Module] = set()

    def visit(self, module: nn.Module, inputs: Tensor | None) -> None:
        name = self.names[module]
        if name in self.changed or name in self.skipped:
            return
        if not isinstance(module, Layer | Norm) and not list(module.parameters(recurse=False)):
            return
        if inputs is not None and not (inputs.numel() and inputs.isfinite().all()):
            raise ValueError(
                f"the input of layer {name!r} is empty or not finite; check example_input"
            )
        proposal = self._propose(module, inputs)
        if isinstance(proposal, str):
            self.skipped[name] = proposal
            return
        placement, values = proposal
        new = assignments(module, placement.parameter, values)
        obstacles = [self._obstacle(module, parameter) for parameter in new]
        if not new or any(obstacles):
            self.skipped[name] = max(
                obstacles, default="the parameter to change is computed from others"
            )
        else:
            self._write(module, placement, new)

    def undo(self) -> None:
        for parameter, saved in self.saved.items():
            parameter.detach().copy_(saved)

    def _propose(self, module: nn.Module, inputs: Tensor | None) -> Proposal | str:
        if isinstance(module, Norm):
            if module not in self.delegated:
                return "it was not seen to take the output of a layer that is being initialised"
            if self.mode != "neuron":
                return place.through_beta(module, self.perturbation, self.generator)
            if inputs is None:
                return place.through_beta(module, 0, self.generator)
            return place.through_examples(module, inputs, self.generator)
        if isinstance(module, parametrize.ParametrizationList):
            return "it is part of a parametrised layer, which is listed under its own name"
        if not isinstance(module, Layer):
            return f"its type, {type(module).__name__}, is not Linear, Conv1d, Conv2d or Conv3d"
        if inputs is None and module not in self.boxes:
            return "it has no bounds, and no example reached it"
        if module in self.norms:
            norm = self.norms[module]
            if getattr(norm, "bias", None) is not None:
                self.delegated.add(norm)
                return f"its knots are set by the β of {self.names[norm]!r}"
            if isinstance(norm, ChannelNorm):
                return f"{self.names[norm]!r} cancels any shift, and has no β; set affine=True"
        return self._propose_for_layer(module, inputs)

    def _propose_for_layer(self, layer: Layer, inputs: Tensor | None) -> Proposal | str:
        mode, notes = self.mode, []
        if mode == "weight" and not assignments(layer, "weight", layer.weight):
            if not hasattr(layer, "weight_mask") or layer.bias is None:
                remedy = "it has no bias" if layer.bias is None else "use bias mode"
                return f"its weight is computed from other parameters; {remedy}"
            mode, notes = "bias", ["its pruned weights must stay zero"]
        if _has_own_forward(layer):
            notes.append("it has a forward of its own, and was placed as if that were Wx + b")
        proposal = self._place(layer, inputs, mode)
        if isinstance(proposal, str):
            return proposal
        placement, values = proposal
        return replace(placement, note="; ".join(filter(None, [placement.note, *notes]))), values

    def _place(self, layer: Layer, inputs: Tensor | None, mode: str) -> Proposal | str:
        if mode == "neuron" and layer.bias is None:
            return "it has no bias; use weight mode"
        box = self.boxes.get(layer)
        if box is None:
            assert inputs is not None
            if mode == "neuron":
                return place.through_examples(layer, inputs, self.generator)
            box = place.data_box(layer, inputs)
        if mode == "neuron":
            return place.through_own_points(layer, box, self.generator)
        return place.through_point(layer, box, mode, self.perturbation, self.eta, self.generator)

    def _obstacle(self, module: nn.Module, parameter: Tensor) -> str:
        if not parameter.requires_grad:
            return "it is frozen"
        for other in self.owners[parameter]:
            name = self.names[other]
            if other is not module and (name in self.changed or name in self.skipped):
                return f"it shares a parameter with {name!r}"
            if not isinstance(other, Layer | Norm):
                return f"it shares a parameter with {name!r}"
        return ""

    def _write(self, module: nn.Module, placement: Placement, new: dict[Tensor, Tensor]) -> None:
        name = self.names[module]
        for parameter, values in new.items():
            if not values.to(parameter).isfinite().all():
                raise ValueError(
                    f"the new {placement.parameter} of layer {name!r} is not finite in "
                    f"{parameter.dtype}; check its parameters, or rescale its inputs or bounds"
                )
            self.saved[parameter] = parameter.detach().clone()
            parameter.detach().copy_(values.to(parameter))
        refresh_weights(module)  # the pass under way has computed them already
        self.changed[name] = placement


def _own_parameters(module: nn.Module) -> list[nn.Parameter]:
    """Return the parameters of `module`, with those that its parametrisations hold for it."""
    if isinstance(module, parametrize.ParametrizationList):
        return []
    lists = (
        module.get_submodule("parametrizations").children()
        if parametrize.is_parametrized(module)
        else ()
    )
    return [p for holder in (module, *lists) for p in holder.parameters(recurse=False)]


def _has_own_forward(layer: Layer) -> bool:
    owner = next(kind for kind in type(layer).__mro__ if "forward" in vars(kind))
    return not (owner.__module__.startswith("torch.nn.") or owner.__name__ == "Conv1D")
