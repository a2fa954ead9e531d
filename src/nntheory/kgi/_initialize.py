"""Knot-gathering initialisation of a whole model."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from nntheory.core.arguments import require_numbers
from nntheory.core.arrays import as_tensor
from nntheory.core.seeds import torch_generator
from nntheory.kgi import _placement as place
from nntheory.kgi._editor import Editor
from nntheory.kgi._layers import (
    Layer,
    following_norms,
    probing,
    read_example,
    require_layers,
    run,
    settle,
)
from nntheory.kgi._placement import Box, Placement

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
    seed: int | None = None,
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
    from the input that it really receives on `example_input` (a batch, or a tuple or dict of the
    model's arguments), once the layers before it have changed: each feature's range, less a tenth
    at either end. With neither, it is skipped.

    Where a normalisation layer follows a layer, its β changes instead, so that γẑ + β = λ(γẑ + β₀)
    for a ẑ ~ U(−1, 1) of each neuron. `through_norm=False` ignores normalisation, as the paper
    does. Where weight mode would give huge or vanishing weights, the layer gets bias mode and its
    `Placement` says so. Without a `seed` or a `generator` the draws follow `torch.manual_seed`,
    and do not advance it. On any error the model is left as it was. If no layer changes, a warning
    says why.

    >>> layer = nn.Linear(1, 3, dtype=torch.float64)
    >>> done = initialize_(layer, bounds=(0.5, 0.5), mode="bias", perturbation=0)
    >>> (-layer.bias / layer.weight[:, 0]).tolist()
    [0.5, 0.5, 0.5]
    """
    if mode not in MODES:
        raise ValueError(f"unknown mode {mode!r}; choose one of {', '.join(MODES)}")
    require_numbers(perturbation=perturbation, eta=eta)
    if not 0 <= perturbation <= 1:
        raise ValueError(f"perturbation must lie in [0, 1], not {perturbation}")
    if not math.isfinite(eta):
        raise ValueError(f"eta must be finite, not {eta}")
    if bounds is None and example_input is None:
        raise ValueError("the input domain is unknown; pass bounds=(low, high) or example_input")
    require_layers(model)
    generator = _own_generator(place.chosen_generator(seed, generator))
    if example_input is not None:
        example_input = read_example(model, example_input)
    norms = following_norms(model, example_input) if through_norm else {}
    with probing(model):  # even reading a weight moves the buffers of spectral normalisation
        boxes = _read_bounds(model, bounds)
        editor = Editor(model, boxes, norms, mode, perturbation, eta, generator)
        try:
            if example_input is not None:
                run(model, example_input, before=editor.visit)
            for module in model.modules():
                editor.visit(module, None)
        except BaseException:
            editor.undo()
            raise
    settle(model)
    if not editor.changed:
        layers = [name for name, module in model.named_modules() if isinstance(module, Layer)]
        reasons = {editor.skipped[name]: name for name in reversed(layers)}
        told = "; ".join(f"{name!r}, because {why}" for why, name in list(reasons.items())[:3])
        warnings.warn(f"initialize_ changed nothing: it skipped {told}", stacklevel=2)
    return Initialization(editor.changed, editor.skipped)


def _own_generator(source: torch.Generator) -> torch.Generator:
    """Seed a new generator, since `source` may be the global one, which the model can draw from."""
    seed = torch.randint(2**62, (), generator=source, device=source.device)
    return torch_generator(int(seed))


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
            low, high = (place.exact(as_tensor(end, "bounds")).expand(size) for end in pair)
        except (TypeError, ValueError, RuntimeError):
            raise ValueError(
                f"the bounds of {name!r} must be a pair (low, high), each a number or a vector of "
                f"length {size}, not {pair!r}; a dict gives each layer a pair of its own"
            ) from None
        if not ((high - low).isfinite() & (low <= high)).all():
            raise ValueError(f"the bounds of {name!r} must be finite with low ≤ high, not {pair!r}")
        boxes[layers[name]] = low, high
    return boxes
