"""Rules for the functions that combine tensors entry by entry, or set them side by side."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from nntheory.embedding._tracing.calls import Call
from nntheory.embedding._tracing.tracer import NO_UNIT, Tracer
from nntheory.embedding._tracing.wiring import Role


def meet(tracer: Tracer, call: Call, operands: list[Any], *known: np.ndarray) -> np.ndarray:
    """Join the units of tensors that are summed, or that must otherwise stay aligned."""
    reason = (
        f"{call} combines them with values that cannot be widened, such as the model's input, "
        "a constant or the output of a function like LayerNorm"
    )
    present = [operand for operand in operands if not tracer.is_blank(operand)]
    label = max([*known, *map(tracer.take, operands)], key=np.count_nonzero, default=NO_UNIT)
    others = [o for o in present if not attach_entries(tracer, call, o, label, Role.WRITES)]
    for other in [*known, *map(tracer.take, others)]:
        if other is not label and label.any():
            tracer.wiring.join(label, other, reason)
    return label


def attach_entries(tracer: Tracer, call: Call, value: Any, label: np.ndarray, role: Role) -> bool:
    """Attach `value` if it is a weight with a slice for each unit, such as a bias."""
    if not (tracer.weight(value) and label.any() and label.size in label.shape):
        return False
    from_end = label.ndim - label.shape.index(label.size) if label.size > 1 else 1
    if value.ndim < from_end or {value.shape[-from_end], call.result.shape[-from_end]} != {
        label.size
    }:
        return False
    tracer.attach(call, value, value.ndim - from_end, role, label.ravel())
    return True


def add(tracer: Tracer, call: Call) -> None:
    tracer.give(call.result, meet(tracer, call, [call.input, call.argument(1, "other")]))


def where(tracer: Tracer, call: Call) -> None:
    if len(call.args) == 3:  # the method has the condition second, and the function first
        first = call.args[0 if call.function is Tensor.where else 1]
        tracer.give(call.result, meet(tracer, call, [first, call.args[2]]))


def multiply(tracer: Tracer, call: Call) -> None:
    pair = [call.input, call.argument(1, "other")]
    factor, held = sorted(pair, key=lambda operand: np.count_nonzero(tracer.take(operand)))
    gate, label = tracer.take(factor), tracer.take(held)
    reason = f"{call.place} multiplies them by other units (a gate), which is not linear"
    tracer.wiring.block(gate, reason)
    if gate.any() and gate.size > 1:
        tracer.wiring.block(label, reason)
    scale(tracer, call, label, factor)


def divide(tracer: Tracer, call: Call) -> None:
    divisor = call.argument(1, "other")
    if call.kwargs.get("rounding_mode") is None and divisor is not call.input:
        scale(tracer, call, tracer.take(call.input), divisor)


def scale(tracer: Tracer, call: Call, label: np.ndarray, factor: Any) -> None:
    """Pass on units that are scaled by a `factor`, which holds none."""
    if label.size > 1 and attach_entries(tracer, call, factor, label, Role.COPIED):
        if getattr(tracer.weight(factor), "trained", False):
            tracer.wiring.drift(label, f"each copy trains its own scale in {call.place}")
    elif isinstance(factor, Tensor):
        sizes = zip(reversed(label.shape), reversed(factor.shape), strict=False)
        # Not an obstacle: the factor may be one number that was expanded to their shape.
        if any(min(pair) > 1 for pair in sizes):
            tracer.wiring.suspect(
                label,
                f"{call} applies a gate, a mask or another tensor with one entry for each unit",
            )
            if tracer.is_random(factor):  # dropout written by hand, which may have dropped nothing
                tracer.wiring.drift(label, f"{call} scales each copy by a random number of its own")
    tracer.give(call.result, label)


def concatenate(tracer: Tracer, call: Call) -> None:
    pieces = [piece for piece in call.argument(0, "tensors") if piece.numel()]
    dim = call.argument(1, "dim", call.kwargs.get("axis", 0))
    dim = min(1, call.result.ndim - 1) if call.name == "hstack" else dim
    labels = [tracer.take(piece) for piece in pieces]
    if not any(label.any() for label in labels):
        return
    if call.name == "stack":
        if not any(map(tracer.weight, pieces)):
            tracer.give(call.result, np.expand_dims(meet(tracer, call, pieces), dim))
        else:
            tracer.understood.clear()
    elif any(label.size != label.shape[dim] for label in labels):  # not along the units
        if all(label.shape[dim] == 1 for label in labels):
            tracer.give(call.result, meet(tracer, call, pieces))
        else:
            tracer.understood.clear()
    else:
        # New nodes keep two pieces with the same units, such as two poolings, apart.
        parts = [tracer.wiring.renumber(label) for label in labels]
        for label, part in zip(labels, parts, strict=True):
            tracer.wiring.join(label, part, "")
        counts = [1 + piece.shape[dim] - p.size for piece, p in zip(pieces, parts, strict=True)]
        repeated = [part.repeat(n, dim) for part, n in zip(parts, counts, strict=True)]
        tracer.give(call.result, np.concatenate(repeated, dim))


def scatter(tracer: Tracer, call: Call) -> None:
    """Such as `index_add`, which gathers a graph's messages along another axis than the units'."""
    dim, source = call.argument(1, "dim"), call.argument(3, "source", call.kwargs.get("src"))
    if call.argument(4, "reduce") in {"prod", "multiply"}:
        return
    labels = [tracer.take(call.input), tracer.take(source)]
    if any(label.ndim and label.shape[dim] > 1 for label in labels):
        for label in labels:  # which may differ in length
            tracer.wiring.block(label, f"{call} works across the units")
    else:
        tracer.give(call.result, meet(tracer, call, [call.input, source]))


def assign(tracer: Tracer, call: Call) -> None:
    """Such as `states[:, t] = h`: the units take over one whole axis of the target."""
    target, index, value = call.args
    if not target.is_floating_point():
        return
    index = tree_map_only(Tensor, Tensor.cpu, index)
    if not tracer.take(value).any():
        meet(tracer, call, [target, value])
        return
    written = torch.zeros(target.shape, dtype=torch.int32)
    written[index] = torch.tensor(tracer.take(value), dtype=torch.int32)
    for dim in reversed(range(target.ndim)):
        nodes = written.movedim(dim, 0).reshape(target.shape[dim], -1).amax(1)
        label = nodes.reshape(-1, *[1] * (target.ndim - dim - 1))
        if len(nodes.unique()) == len(nodes) and label.expand_as(written)[index].equal(
            written[index]
        ):
            tracer.give(target, meet(tracer, call, [target], label.numpy().astype(int)))
            return
    tracer.understood.clear()
