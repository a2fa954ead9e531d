"""The rules for adding idle units, where they differ from those for a split.

Nothing reads an idle unit, so it may pass through any function that keeps it apart from the others.
"""

import re
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nntheory.embedding._tracing import joins, rules
from nntheory.embedding._tracing.calls import Call, tensors_in
from nntheory.embedding._tracing.tracer import NO_UNIT, Rule, Tracer
from nntheory.embedding._tracing.wiring import Role

# Operators and functions that act entry by entry, and that torch does not tag as "pointwise".
_ENTRYWISE = re.compile(
    "[ir]?(add|sub|mul|div|truediv|pow|mod|and|or|xor)|invert|multiply|divide|subtract|negative|"
    "absolute|greater|less|arc(tan|sinh)|hardswish|log_sigmoid|softsign|tanhshrink|full_like|"
    "special_(erfc?|expit|expm1|log1p|ndtr|sinc)|(feature_)?alpha_dropout"
)


def find_idle_rule(call: Call) -> Rule | None:
    """Return the rule for `call`, if there is one."""
    rule = rules.find_rule(call)
    if rule is rules.reduce:
        return entrywise if isinstance(call.argument(1, "other"), Tensor) else rule
    if rule is rules.move:
        return move
    if call.name == "glu":
        return glu
    return entrywise if _is_entrywise(call.name) else rule


@cache
def _is_entrywise(name: str) -> bool:
    packet = getattr(torch.ops.aten, name, None)
    forms = [getattr(packet, form) for form in getattr(packet, "overloads", list)()]
    tagged = any(torch.Tag.pointwise in form.tags for form in forms)
    return (tagged and name != "clone") or bool(_ENTRYWISE.fullmatch(name))


def entrywise(tracer: Tracer, call: Call) -> None:
    """Operands that hold units in the same places, as a gate and its value do, hold the same."""
    if not isinstance(call.result, Tensor):
        return
    operands = list(tensors_in((call.args, call.kwargs)))
    rank, wiring = call.result.ndim, tracer.wiring

    def padded(label: np.ndarray) -> np.ndarray:
        return label.reshape((1,) * (rank - label.ndim) + label.shape)

    def claim(label: np.ndarray) -> tuple[bool, bool, int]:
        return bool(label.any()), label.max(initial=0) not in tracer.entries, label.size

    main = max((padded(tracer.take(operand)) for operand in operands), key=claim, default=NO_UNIT)
    role = Role.WRITES if re.fullmatch("[ir]?(add|sub)", call.name) else Role.COPIED
    for operand in operands:
        if joins.attach_entries(tracer, call, operand, main, role) or tracer.is_blank(operand):
            continue
        label = padded(_label(tracer, call, operand))
        main = main if main.any() else label
        if not label.any():
            # Not an obstacle: the operand may be one number that was expanded to their shape.
            sizes = zip(reversed(main.shape), reversed(operand.shape), strict=False)
            if any(min(pair) > 1 for pair in sizes):
                cause = "a tensor with one entry for each unit, such as the model's input"
                wiring.suspect(main, f"{call} combines them with {cause}")
        elif label.shape == main.shape:
            wiring.join(main, label, f"{call} combines them with values that cannot be widened")
        else:
            reason = f"{call} combines one unit with several others"
            wiring.block(label, reason)
            if label.size > 1 and label.max() not in tracer.entries:
                wiring.block(main, reason)
    tracer.give(call.result, main)


def move(tracer: Tracer, call: Call) -> None:
    vector = tracer.weight(call.input) and (label := _label(tracer, call, call.input)).any()
    if vector:
        tracer.labels[call.input] = label
    rules.move(tracer, call)
    if vector:
        del tracer.labels[call.input]


def glu(tracer: Tracer, call: Call) -> None:
    label, dim = tracer.take(call.input), call.argument(1, "dim", -1)
    if label.shape[dim] > 1:
        label, gates = np.split(label, 2, dim)
        tracer.wiring.join(label, gates, f"{call} gates them with values that cannot be widened")
    tracer.give(call.result, label)


def _label(tracer: Tracer, call: Call, operand: Any) -> np.ndarray:
    """Return an operand's label. A stored vector, such as an activation's slopes, gets its own."""
    weight, long = tracer.weight(operand), [d for d, n in enumerate(operand.shape) if n > 1]
    if not weight or len(long) != 1 or not operand.is_floating_point() or call.in_hook:
        return tracer.take(operand)
    nodes = tracer.wiring.new(operand.numel())
    tracer.entries.update(nodes.tolist())
    role, _ = tracer.wiring.axes.get((weight.name, long[0]), (Role.COPIED, None))
    tracer.attach(call, operand, long[0], role, nodes)
    return nodes.reshape(operand.shape)
