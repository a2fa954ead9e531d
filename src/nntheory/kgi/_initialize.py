"""Knot-gathering initialisation of a whole model."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from nntheory.kgi import _placement as place
from nntheory.kgi._layers import ChannelNorm, Layer, Norm, following_norms, probing, run
from nntheory.kgi._placement import Box, Placement, Proposal

Pair = tuple[float | Tensor, float | Tensor]
MODES = ("weight", "bias", "neuron")


@dataclass(frozen=True)
class Initialization:
    """The layers that `initialize_` changed, in order, and those it skipped, with the reason.

    Both are keyed by the names of `named_modules()`. Every module that has parameters of its own
    is in one of the two.
    """

    changed: dict[str, Placement]
    skipped: dict[str, str]


def initialize_(
    model: nn.Module,
    *,
    bounds: Pair | Mapping[str, Pair] | None = None,
    example_input: Any = None,
    mode: str = "weight",
    perturbation: float = 0.2,
    eta: float = 1,
    generator: torch.Generator | None = None,
    through_norm: bool = True,
) -> Initialization:
    """Move the knots of `model`'s linear and convolutional layers into their input domains.

    For a layer with weight W₀ and bias b₀, a point x̂ is drawn uniformly between the layer's bounds.
    With λ = `perturbation` and η = `eta`, the modes are:

    - "weight": W = (1 − λ)W′ + λW₀, where W′ = −b₀x̂ᵀ/‖x̂‖² + η(W₀ − W₀x̂x̂ᵀ/‖x̂‖²).
    - "bias": b = −(1 − λ)W₀x̂ + λb₀. Both of these give Wx̂ + b = λ(W₀x̂ + b₀).
    - "neuron", which is not in the paper: each neuron's bias puts its hyperplane through a point of
      its own, which is a random example unless the layer has bounds. λ and η play no part.

    `bounds` is one pair (low, high) for all layers, or a dict from layer names to pairs; each end
    is a number or has an entry for each input feature or channel. A layer without bounds takes them
    from the input that it really receives on `example_input` (a batch, or a tuple of the model's
    arguments), once the layers before it have changed: each feature's range, less a tenth at
    either end. With neither, it is skipped.

    Where a normalisation layer follows a layer, its β changes instead, so that γẑ + β = λ(γẑ + β₀)
    for a ẑ ~ U(−1, 1) of each neuron. `through_norm=False` ignores normalisation, as the paper
    does. Where weight mode would give huge or vanishing weights, the layer gets bias mode and its
    `Placement` says so. Without a `generator` the draws follow `torch.manual_seed`, and do not
    advance it. On any error the model is left as it was.

    >>> layer = nn.Linear(1, 3, dtype=torch.float64)
    >>> done = initialize_(layer, bounds=(0.5, 0.5), mode="bias", perturbation=0)
    >>> (-layer.bias / layer.weight[:, 0]).tolist()
    [0.5, 0.5, 0.5]
    """
    if mode not in MODES:
        raise ValueError(f"unknown mode {mode!r}; choose one of {', '.join(MODES)}")
    if not 0 <= perturbation <= 1:
        raise ValueError(f"perturbation must lie in [0, 1], not {perturbation}")
    if not math.isfinite(eta):
        raise ValueError(f"eta must be finite, not {eta}")
    if bounds is None and example_input is None:
        raise ValueError("the input domain is unknown; pass bounds=(low, high) or example_input")
    _check_model(model)
    generator = _own_generator(generator)
    norms = following_norms(model, example_input) if through_norm else {}
    with probing(model):  # even reading a weight moves the buffers of spectral normalisation
        boxes = _read_bounds(model, bounds)
        editor = _Editor(model, boxes, norms, mode, perturbation, eta, generator)
        try:
            if example_input is not None:
                run(model, example_input, before=editor.visit)
            for module in model.modules():
                editor.visit(module, None)
        except BaseException:
            editor.undo()
            raise
    return Initialization(editor.changed, editor.skipped)


def _own_generator(source: torch.Generator | None) -> torch.Generator:
    """Seed a new generator, since `source` may be the global one, which the model can draw from."""
    source = source or torch.Generator().set_state(torch.get_rng_state())
    seed = torch.randint(2**62, (), generator=source, device=source.device)
    return torch.Generator().manual_seed(int(seed))


def _check_model(model: nn.Module) -> None:
    if not isinstance(model, nn.Module) or not any(isinstance(m, Layer) for m in model.modules()):
        raise ValueError("model must be an nn.Module that holds an nn.Linear or a convolution")
    for name, values in [*model.named_parameters(), *model.named_buffers()]:
        if nn.parameter.is_lazy(values) or values.is_meta:
            raise ValueError(f"{name!r} has no values yet; run or materialise the model first")
        if values.is_complex():
            raise ValueError(f"{name!r} is complex; knots are defined for real networks only")


def _read_bounds(model: nn.Module, bounds: Pair | Mapping[str, Pair] | None) -> dict[Layer, Box]:
    modules = model.named_modules(remove_duplicate=False)
    layers = {name: module for name, module in modules if isinstance(module, Layer)}
    if bounds is None:
        return {}
    boxes = {}
    pairs = bounds if isinstance(bounds, Mapping) else dict.fromkeys(layers, bounds)
    for name, pair in pairs.items():
        if name not in layers:
            raise ValueError(
                f"bounds names {name!r}, which is not a linear or convolutional layer; "
                f"choose from {', '.join(map(repr, layers))}"
            )
        size = place.input_size(layers[name])
        try:
            low, high = (torch.as_tensor(end, dtype=torch.float64).expand(size) for end in pair)
        except (TypeError, ValueError, RuntimeError):
            raise ValueError(
                f"the bounds of {name!r} must be a pair (low, high), each a number or a vector of "
                f"length {size}, not {pair!r}; a dict gives each layer a pair of its own"
            ) from None
        if not ((high - low).isfinite() & (low <= high)).all():
            raise ValueError(f"the bounds of {name!r} must be finite with low ≤ high, not {pair!r}")
        boxes[layers[name]] = place.exact(low), place.exact(high)
    return boxes


@dataclass
class _Editor:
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
            for parameter in module.parameters(recurse=False):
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
        elif obstacle := self._obstacle(module, getattr(module, proposal[0].parameter)):
            self.skipped[name] = obstacle
        else:
            self._write(module, *proposal)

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
        if "weight" not in dict(layer.named_parameters(recurse=False)) and self.mode == "weight":
            return "its weight is computed from other parameters; use bias mode"
        if self.mode == "neuron" and layer.bias is None:
            return "it has no bias; use weight mode"
        box = self.boxes.get(layer)
        if box is None:
            assert inputs is not None
            if self.mode == "neuron":
                return place.through_examples(layer, inputs, self.generator)
            box = place.data_box(layer, inputs)
        if self.mode == "neuron":
            return place.through_own_points(layer, box, self.generator)
        return place.through_point(
            layer, box, self.mode, self.perturbation, self.eta, self.generator
        )

    def _obstacle(self, module: nn.Module, parameter: Tensor) -> str:
        if parameter not in self.owners:
            return "the parameter to change is computed from others"
        if not parameter.requires_grad:
            return "it is frozen"
        for other in self.owners[parameter]:
            name = self.names[other]
            if other is not module and (name in self.changed or name in self.skipped):
                return f"it shares a parameter with {name!r}"
            if not isinstance(other, Layer | Norm):
                return f"it shares a parameter with {name!r}"
        return ""

    def _write(self, module: nn.Module, placement: Placement, values: Tensor) -> None:
        name, parameter = self.names[module], getattr(module, placement.parameter)
        values = values.to(parameter).reshape_as(parameter)
        if not values.isfinite().all():
            raise ValueError(
                f"the new {placement.parameter} of layer {name!r} is not finite in "
                f"{parameter.dtype}; check its parameters, or rescale its inputs or bounds"
            )
        self.saved[parameter] = parameter.detach().clone()
        parameter.detach().copy_(values)
        self.changed[name] = placement
