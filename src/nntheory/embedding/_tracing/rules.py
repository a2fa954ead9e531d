"""How each torch function passes units on. A function with no rule blocks the units it is given."""

import re
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from nntheory.embedding._tracing import joins, layers, products
from nntheory.embedding._tracing.calls import DROPOUTS, Call, is_rectifier, is_zero, tensors_in
from nntheory.embedding._tracing.tracer import NO_UNIT, Rule, Tracer


def find_rule(call: Call) -> Rule | None:
    """Return the rule for `call`, if there is one."""
    return keep if is_rectifier(call) else _rule_named(call.name)


@cache
def _rule_named(name: str) -> Rule | None:
    return next((rule for names, rule in _RULES if re.fullmatch(names, name)), None)


def keep(tracer: Tracer, call: Call) -> None:
    if isinstance(call.result, Tensor) and call.result.is_floating_point():
        tracer.give(call.result, tracer.take(call.input))
        if call.name == "zeros_like" or call.input in tracer.zeros:
            tracer.zeros[call.result] = True


def dropout(tracer: Tracer, call: Call) -> None:
    if call.argument(1, "p") != 0:
        reason = f"dropout in {call.place} drops the copies independently"
        tracer.wiring.drift(tracer.take(call.input), reason)
    keep(tracer, call)


def masked_fill(tracer: Tracer, call: Call) -> None:
    if is_zero(call.argument(2, "value")):
        joins.scale(tracer, call, tracer.take(call.input), call.argument(1, "mask"))


def across(tracer: Tracer, call: Call, dims: Any) -> None:
    """Pass the units through a homogeneous function that mixes entries along `dims`."""
    label = tracer.take(call.input)
    if not label.any():
        return
    if any(label.shape[dim] > 1 for dim in dims):
        tracer.wiring.block(label, f"{call} works across the units")
    elif next(tensors_in(call.result)).ndim < label.ndim:
        tracer.give(call.result, label.squeeze(tuple(dims)))
    else:
        tracer.give(call.result, label)


def pool(tracer: Tracer, call: Call) -> None:
    across(tracer, call, range(-int(re.findall(r"\d", call.name)[0]), 0))
    if isinstance(call.result, tuple):
        tracer.positions[call.result[1]] = tracer.take(call.result[0])


def unpool(tracer: Tracer, call: Call) -> None:
    """Each channel goes back to the places of the same channel of the pooled tensor."""
    pooled = tracer.positions.get(call.argument(1, "indices"), NO_UNIT)
    reason = f"{call} pairs them with channels that cannot be widened"
    tracer.wiring.join(tracer.take(call.input), pooled, reason)
    pool(tracer, call)


def interpolate(tracer: Tracer, call: Call) -> None:
    across(tracer, call, range(2, call.input.ndim))


def pad(tracer: Tracer, call: Call) -> None:
    if not call.argument(3, "value"):
        across(tracer, call, {-1 - i // 2 for i, n in enumerate(call.argument(1, "pad")) if n})


def reduce(tracer: Tracer, call: Call) -> None:
    dims = call.argument(1, "dim", call.kwargs.get("axis", call.kwargs.get("other")))
    if isinstance(dims, Tensor):  # torch.max(a, b)
        joins.add(tracer, call)
    elif dims is None:
        across(tracer, call, range(call.input.ndim))
    else:
        across(tracer, call, [dims] if isinstance(dims, int) else dims)


def move(tracer: Tracer, call: Call) -> None:
    """Rearrange the label exactly as the call rearranged the tensor."""
    if not isinstance(call.input, Tensor) or call.function is None:
        return
    if call.input not in tracer.labels:
        for result in tensors_in(call.result) if call.input in tracer.zeros else ():
            tracer.zeros[result] = True
        return
    if not all(t.is_floating_point() and t.numel() for t in tensors_in(call.result)):
        return
    if call.edited is not None:  # the tensor has lost the shape that its label describes
        return
    label = tracer.take(call.input)
    full = torch.tensor(label, dtype=torch.int32).expand(call.input.shape).contiguous()
    args, kwargs = tree_map_only(
        Tensor, lambda t: full if t is call.input else t.cpu(), (call.args, call.kwargs)
    )
    moved = tensors_in(call.function(*args, **kwargs))
    for result, piece in zip(tensors_in(call.result), moved, strict=True):
        tracer.labels.pop(result, None)
        tracer.give(result, piece.numpy().astype(int))
        if not np.isin(label, tracer.labels.get(result, NO_UNIT)).all():
            slices = call.name in {"chunk", "split", "narrow"} or (
                call.name == "getitem" and len(list(tensors_in(call.args))) == 1
            )
            # Halves that grow alike, as gates and values do, still match.
            mind = tracer.wiring.suspect if tracer.wiring.idle and slices else tracer.wiring.block
            mind(label, f"{call} picks units by position")


_RULES: list[tuple[str, Rule]] = [
    (r"linear|conv(_transpose)?\dd", layers.affine),
    ("embedding", layers.embedding),
    ("batch_norm|instance_norm", layers.batch_norm),
    ("prelu", layers.prelu),
    ("leaky_relu|abs|neg|zeros_like|contiguous|clone|detach|data", keep),
    ("to|type|type_as|float|double|half|bfloat16|cpu|cuda", keep),
    ("|".join(DROPOUTS), dropout),
    ("masked_fill", masked_fill),
    (r"(adaptive_|fractional_)?(max|avg|lp)_pool\dd(_with_indices)?", pool),
    (r"max_unpool\dd", unpool),
    ("interpolate", interpolate),
    ("pad", pad),
    ("mean|sum|a?max|a?min|cumsum", reduce),
    ("(view|reshape|expand)(_as)?|(un)?flatten|ravel|(un)?squeeze|repeat(_interleave)?|tile", move),
    ("permute|transpose|t|m?T|move(dim|axis)|swap(dims|axes)|flip|roll", move),
    ("getitem|select|narrow|index_select|gather|take_along_dim|chunk|split|unbind", move),
    ("[ir]?(add|sub)|maximum|minimum", joins.add),
    ("where", joins.where),
    ("[ir]?mul|multiply", joins.multiply),
    ("i?truediv|div|divide", joins.divide),
    ("cat|concat|concatenate|h?stack", joins.concatenate),
    ("index_(add|copy|reduce)|scatter(_add|_reduce)?", joins.scatter),
    ("setitem", joins.assign),
    ("r?matmul|b?mm|mv|sparse_mm|spmm", products.matmul),
    ("(sparse_)?addmm|baddbmm", products.addmm),
    ("einsum", products.einsum),
    ("scaled_dot_product_attention", products.attention),
]
