"""Choose the new units' incoming weights: alive, and with an objective, steep.

With zero outgoing weights, unit j has values sⱼ, and the objective has the gradient gⱼ = Eᵀsⱼ by
those weights, where E is its gradient by the output of the layer that reads the unit. The
objective falls by ‖gⱼ‖/‖sⱼ‖ for each unit of change in that output.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from nntheory.core.models import Sandbox
from nntheory.core.progress import track
from nntheory.core.seeds import seeded
from nntheory.embedding._growing.plan import Incoming, Plan
from nntheory.embedding._tracing.calls import LINEAR, Call, name_of, tensors_in
from nntheory.embedding._tracing.weights import Weight, derive

DRAWS, STEPS = 20, 40  # random starts, and steps of ascent from the best of them
_TURN, _MOMENTUM = 0.4, 0.7  # the first step's angle, which falls to zero
_FLOOR = 0.01  # of a random unit's ‖s‖², added to each: the ratio alone may favour a dying unit
_SILENT, _REDRAWS = 1e-6, 8


class Trial:
    """Runs `function` on a scratch copy of the grown model, with any incoming weights."""

    def __init__(self, plan: Plan, box: Sandbox, function: Callable[[nn.Module], Any]) -> None:
        self.plan, self.box, self.function = plan, box, function
        self.stored = dict(box.model.named_parameters()) | dict(box.model.named_buffers())

    def __call__(self, incoming: Incoming) -> tuple[Any, dict[str, Tensor], Tensor, float]:
        """Return the result, the parameters used, ⟨sᵢ, sⱼ⟩, and ‖s‖² for the average unit."""
        plan, tensors = self.plan, self.plan.tensors(incoming)
        used = {n: t.to(self.stored[n]).clone() for n, t in tensors.items() if n in plan.trained}
        used = {name: tensor.requires_grad_() for name, tensor in used.items()}
        watcher = _Readings(self.stored | used)
        # The fused kernels of attention have no second derivative.
        with seeded(0, next(iter(used.values())).device), sdpa_kernel(SDPBackend.MATH):
            result = self.box.run(lambda: self.function(self.box.model), used, watcher)
        gram, usual = torch.zeros(plan.count, plan.count, dtype=torch.float64), 0.0
        for axis in plan.reading:
            length = tensors[axis.name].shape[axis.dim]
            for data, dims in watcher.found.get(axis.name, []):
                for dim in [dim for dim in dims if data.shape[dim] == length][:1]:
                    values = plan.by_unit(data, axis, dim).cpu().double()
                    gram = gram + values @ values.T
                    usual += float(data.detach().square().nanmean()) * values.shape[1]
        return result, used, gram, usual

    @torch.no_grad()
    def wake(self, incoming: Incoming, generator: torch.Generator) -> tuple[Incoming, int]:
        """Turn round or redraw the units that give no signal, and count those that stay so."""
        for attempt in range(_REDRAWS + 1):
            *_, gram, usual = self(incoming)
            silent = ~(gram.diagonal() > _SILENT * usual) | gram.diagonal().isinf()
            if attempt == _REDRAWS or not silent.any():
                break
            other = (
                self.plan.draw(generator) if attempt % 2 else {k: -v for k, v in incoming.items()}
            )
            incoming = {k: v.where(~silent[:, None], other[k]) for k, v in incoming.items()}
        return incoming, int(silent.sum())

    def slopes(self, incoming: Incoming) -> tuple[Tensor, Tensor]:
        """Return the gradients gⱼ, a row each, and ⟨sᵢ, sⱼ⟩, as functions of `incoming`."""
        value, used, gram, _ = self(incoming)
        if not (isinstance(value, Tensor) and value.numel() == 1 and value.isfinite()):
            found = f"shape {tuple(value.shape)}" if getattr(value, "ndim", 0) else repr(value)
            raise ValueError(f"it must return one finite number as a tensor, not {found:.80}")
        axes = [axis for axis in self.plan.outgoing if axis.name in used]
        weights = [used[axis.name] for axis in axes]
        if not (value.requires_grad and gram.requires_grad and weights):
            raise ValueError(
                "it has no gradient by these units; call the model that it is given, and do not "
                "detach the result"
            )
        gradients = torch.autograd.grad(value, weights, create_graph=True, materialize_grads=True)
        rows = [self.plan.by_unit(g, axis) for g, axis in zip(gradients, axes, strict=True)]
        return torch.cat([row.cpu().double() for row in rows], dim=1), gram


def steepest(trial: Trial, first: Incoming, generator: torch.Generator) -> Incoming | None:
    """Return the steepest units that gradient ascent finds, or None if the objective is flat."""
    draws = [first, *(trial.plan.draw(generator) for _ in range(DRAWS - 1))]
    seen = [[part.detach() for part in trial.slopes(draw)] for draw in draws]
    floor = _FLOOR * float(torch.cat([gram.diagonal() for _, gram in seen]).nanmean())
    scores = torch.stack([_steepness(rows, gram, floor) for rows, gram in seen]).nan_to_num(0)
    best, record = draws[int(scores.argmax())], float(scores.max())
    if not record > 0:
        return None
    incoming, velocity = best, {layer: torch.zeros_like(rows) for layer, rows in best.items()}
    for step in track(range(STEPS), "choosing units"):
        free = {layer: rows.clone().requires_grad_() for layer, rows in incoming.items()}
        score = _steepness(*trial.slopes(free), floor)
        if score > record:
            best, record = incoming, float(score.detach())
        gradients = torch.autograd.grad(score.log(), [*free.values()], materialize_grads=True)
        angle, incoming = _TURN * (1 - step / STEPS) ** 2, dict(incoming)
        for (layer, rows), gradient in zip(incoming.items(), gradients, strict=True):
            tangent = gradient - rows * (rows * gradient).sum(1, keepdim=True)
            direction = nn.functional.normalize(tangent.nan_to_num(0, 0, 0))
            velocity[layer] = velocity[layer].lerp(direction, 1 - _MOMENTUM)
            incoming[layer] = nn.functional.normalize(rows + angle * velocity[layer])
    return best


def _steepness(gradients: Tensor, gram: Tensor, floor: float) -> Tensor:
    """Return Σ‖Eᵀrⱼ‖²/‖sⱼ‖², where rⱼ is the part of sⱼ that the new units before it lack.

    So a unit that repeats another earns nothing. The rⱼ come from a Cholesky factor.
    """
    gram = gram + floor * torch.eye(len(gram), dtype=gram.dtype)
    factor, failed = torch.linalg.cholesky_ex(gram)
    fresh = torch.linalg.solve_triangular(factor, gradients, upper=False).square().sum(1)
    total = (fresh * factor.diagonal().square() / gram.diagonal()).sum()
    return total * math.nan if failed else total


class _Readings(TorchFunctionMode):
    """Notes what each weight is applied to, and along which axes of that it may work."""

    def __init__(self, tensors: dict[str, Tensor]) -> None:
        super().__init__()
        self.weights = WeakIdKeyDictionary(
            {
                t: Weight(name, t.requires_grad or isinstance(t, nn.Parameter))
                for name, t in tensors.items()
            }
        )
        self.found: dict[str, list[tuple[Tensor, list[int]]]] = {}

    def weight(self, value: Any) -> Weight | None:
        return self.weights.get(value) if isinstance(value, Tensor) else None

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        call = Call(func, name_of(func), args, kwargs or {})
        call = replace(call, result=func(*args, **call.kwargs))
        if weight := derive(call, self.weight):
            self.weights[call.result] = weight
        elif LINEAR.fullmatch(call.name):
            operands = list(tensors_in((call.args, call.kwargs)))
            for data in [tensor for tensor in operands if tensor not in self.weights][-1:]:
                if hasattr(torch.func, "debug_unwrap"):  # torch 2.6 lacks it
                    data = torch.func.debug_unwrap(data)  # from inside `vmap`
                dims = list(range(-1, -1 - data.ndim, -1))
                if call.name.startswith("conv"):
                    dims = [1 - call.argument(1, "weight").ndim]
                for weight in filter(None, map(self.weight, operands)):
                    self.found.setdefault(weight.name, []).append((data, dims))
        return call.result
