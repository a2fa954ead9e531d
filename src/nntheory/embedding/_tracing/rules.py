"""How each torch function passes units on. A function with no rule blocks the units it is given.

A tensor's label is an array of nodes that broadcasts to the tensor's shape, with length 1 along
every axis on which it is constant. So the axis that holds the units is the one that is longer.
"""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only
from torch.utils.weak import WeakIdKeyDictionary

from nntheory.embedding._map import WIDTH
from nntheory.embedding._tracing.probe import DROPOUTS, Call, is_rectifier, is_zero, tensors_in
from nntheory.embedding._tracing.wiring import Role, Wiring

_NO_UNIT = np.zeros((), dtype=int)
_MIXES = "normalises across the units, so a new unit changes the others"
_REASONS = {
    **dict.fromkeys(["layer_norm", "group_norm", "rms_norm", "normalize"], _MIXES),
    **dict.fromkeys(["softmax", "log_softmax"], "mixes the units, as after an output layer"),
    "multi_head_attention_forward": "is fused: nn.MultiheadAttention ties all its widths together",
}
_UNKNOWN = "is not known to act on each unit alone with f(cz) = c·f(z), as ReLU does"


class Tracer:
    """Labels each tensor with the nodes that it holds, one call at a time."""

    def __init__(self, tensors: dict[str, Tensor]) -> None:
        self.wiring = Wiring()
        self.labels = WeakIdKeyDictionary()
        self.tensors = tensors  # held, so that their ids stay theirs
        self.names = {id(tensor): name for name, tensor in tensors.items()}
        self.transposes = WeakIdKeyDictionary()  # from W.T to W, for a named matrix W
        self.used: set[str] = set()
        self.branches = False  # whether Python code has seen a tensor's value
        self._understood: set[int] = set()

    def __call__(self, call: Call) -> None:
        if _LOOKS_AT_SHAPE.fullmatch(call.name):
            return
        self.branches |= call.name in {"bool", "item", "tolist", "int", "index", "nonzero"}
        operands = [self.transposes.get(t, t) for t in tensors_in((call.args, call.kwargs))]
        if call.name in {"t", "T", "mT"} and id(call.input) in self.names and call.input.ndim == 2:
            self.transposes[call.result] = call.input
            return
        if re.fullmatch("to|(type|view|reshape|expand)_as", call.name):
            operands = operands[:1]  # the other argument lends only its type or its shape
        self._understood = set()
        rule = next((rule for names, rule in _RULES if re.fullmatch(names, call.name)), None)
        if is_rectifier(call):
            rule = Tracer.keep
        if rule is not None:
            rule(self, call)
        reason = f"{call.name} in {call.place} {_REASONS.get(call.name, _UNKNOWN)}"
        for tensor in operands:
            name = self.names.get(id(tensor))
            self.used.add(name or "")
            if id(tensor) in self._understood:
                continue
            self.wiring.block(self.labels.get(tensor, _NO_UNIT), reason)
            if name:
                tied = f"{name!r} is also used by {call.name} in {call.place} (tied weights)"
                self.wiring.misused.setdefault(name, reason if call.name in _REASONS else tied)

    def take(self, tensor: Any) -> np.ndarray:
        """Return an operand's label, and note that the rule accounts for it."""
        if not isinstance(tensor, Tensor):
            return _NO_UNIT
        if id(tensor) not in self.names:
            self._understood.add(id(tensor))
        return self.labels.get(tensor, np.zeros([1] * tensor.ndim, dtype=int))

    def give(self, result: Any, label: np.ndarray) -> None:
        """Label a call's result; of a pair (values, indices), the values."""
        tensor = next(tensors_in(result), None)
        if tensor is not None and label.any():
            for dim in range(label.ndim):
                first = label.take([0], dim)
                label = first if (label == first).all() else label
            self.labels[tensor] = label.reshape((1,) * (tensor.ndim - label.ndim) + label.shape)

    def channels(self, call: Call, tensor: Tensor, dim: int) -> np.ndarray:
        """Return the node of each slice along `dim`, blocking units that lie along another."""
        label = self.take(tensor)
        if label.size != label.shape[dim]:
            self.wiring.block(label, f"{call.place} works along another axis than theirs")
            label = _NO_UNIT
        return np.broadcast_to(label.ravel(), tensor.shape[dim])

    def attach(
        self, call: Call, tensor: Tensor | None, dim: int, role: Role, nodes: np.ndarray
    ) -> None:
        if tensor is not None and tensor in self.transposes:
            tensor, dim = self.transposes[tensor], 1 - dim
        if tensor is not None and id(tensor) in self.names:
            self._understood.add(id(tensor))
            self.wiring.attach(self.names[id(tensor)], dim, role, nodes)
        elif tensor is not None:
            reason = "computes its weights (tied weights, weight norm or pruning)"
            self.wiring.block(nodes, f"{call.place} {reason}; give it plain parameters")

    # Layers with weights.

    def affine(self, call: Call) -> None:
        weight, bias = call.argument(1, "weight"), call.argument(2, "bias")
        if weight.ndim < 2:
            return
        dim = 1 - weight.ndim  # from the end, so that an input without a batch axis works too
        inputs, groups = self.channels(call, call.input, dim), call.argument(6, "groups", 1)
        rows, columns = (1, 0) if "transpose" in call.name else (0, 1)
        if groups == 1:
            outputs = self.wiring.new(weight.shape[rows])
            self.attach(call, weight, columns, Role.READS, inputs)
            self.attach(call, weight, rows, Role.WRITES, outputs)
        elif weight.shape[:2] == (groups, 1):
            outputs = inputs
            self.attach(call, weight, 0, Role.COPIED, inputs)
            self.wiring.drift(inputs, f"each copy trains its own depthwise filter in {call.place}")
        else:
            reason = f"{call.place} has groups={groups}; only 1 and depthwise are supported"
            self.wiring.block(inputs, reason)
            self.wiring.misused.setdefault(self.names.get(id(weight), ""), reason)
            outputs = self.wiring.new(call.result.shape[dim])
            self.wiring.block(outputs, reason)
        self.attach(call, bias, 0, Role.WRITES, outputs)
        self.give(call.result, outputs.reshape(-1, *[1] * (weight.ndim - 2)))

    def embedding(self, call: Call) -> None:
        if call.argument(3, "max_norm") is None:
            outputs = self.wiring.new(call.result.shape[-1])
            self.attach(call, call.argument(1, "weight"), 1, Role.WRITES, outputs)
            self.give(call.result, outputs)

    def batch_norm(self, call: Call) -> None:
        keywords = ["running_mean", "running_var", "weight", "bias"]
        mean, variance, gain, bias = (call.argument(i, key) for i, key in enumerate(keywords, 1))
        inputs = self.channels(call, call.input, 1)
        outputs = self.wiring.normalise(inputs, rescaled=gain is not None)
        for tensor in mean, variance:
            self.attach(call, tensor, 0, Role.COPIED, inputs)
        for tensor in gain, bias:
            self.attach(call, tensor, 0, Role.WRITES, outputs)
        if (width := f"{call.module}.{WIDTH}") in self.tensors:
            self.wiring.attach(width, 0, Role.COPIED, inputs)
        self.wiring.drift(inputs, f"{call.place} normalises them, so their weights are not scaled")
        self.give(call.result, outputs.reshape(-1, *[1] * (call.input.ndim - 2)))

    def prelu(self, call: Call) -> None:
        slopes = call.argument(1, "weight")
        if slopes.numel() > 1:
            nodes = self.channels(call, call.input, 1)
            self.attach(call, slopes, 0, Role.COPIED, nodes)
            self.wiring.drift(nodes, f"each copy trains its own slope in {call.place}")
        self.keep(call)

    # Functions of one tensor.

    def keep(self, call: Call) -> None:
        if isinstance(call.result, Tensor) and call.result.is_floating_point():
            self.give(call.result, self.take(call.input))
            if call.result is call.input:
                self._understood.add(id(call.input))  # such as a weight cast to its own type

    def dropout(self, call: Call) -> None:
        if call.argument(1, "p") != 0:
            reason = f"dropout in {call.place} drops the copies independently"
            self.wiring.drift(self.take(call.input), reason)
        self.keep(call)

    def masked_fill(self, call: Call) -> None:
        if is_zero(call.argument(2, "value")):
            self.keep(call)

    def across(self, call: Call, dims: Any) -> None:
        """Pass the units through a homogeneous function that mixes entries along `dims`."""
        label = self.take(call.input)
        if not label.any():
            return
        if any(label.shape[dim] > 1 for dim in dims):
            self.wiring.block(label, f"{call.name} in {call.place} works across the units")
        elif next(tensors_in(call.result)).ndim < label.ndim:
            self.give(call.result, label.squeeze(tuple(dims)))
        else:
            self.give(call.result, label)

    def pool(self, call: Call) -> None:
        self.across(call, range(-int(re.findall(r"\d", call.name)[0]), 0))

    def interpolate(self, call: Call) -> None:
        self.across(call, range(2, call.input.ndim))

    def pad(self, call: Call) -> None:
        if not call.argument(3, "value"):
            self.across(call, {-1 - i // 2 for i, n in enumerate(call.argument(1, "pad")) if n})

    def reduce(self, call: Call) -> None:
        dims = call.argument(1, "dim", call.kwargs.get("axis", call.kwargs.get("other")))
        if isinstance(dims, Tensor):  # torch.max(a, b)
            self.add(call)
        elif dims is None:
            self.across(call, range(call.input.ndim))
        else:
            self.across(call, [dims] if isinstance(dims, int) else dims)

    def move(self, call: Call) -> None:
        """Rearrange the label exactly as the call rearranged the tensor."""
        if not isinstance(call.input, Tensor) or call.input not in self.labels:
            return
        if not all(t.is_floating_point() and t.numel() for t in tensors_in(call.result)):
            return
        label = self.take(call.input)
        full = torch.tensor(label, dtype=torch.int32).expand(call.input.shape).contiguous()
        args, kwargs = tree_map_only(
            Tensor, lambda t: full if t is call.input else t.cpu(), (call.args, call.kwargs)
        )
        moved = tensors_in(call.function(*args, **kwargs))
        for result, piece in zip(tensors_in(call.result), moved, strict=True):
            self.labels.pop(result, None)
            self.give(result, piece.numpy().astype(int))
            if not np.isin(label, self.labels.get(result, _NO_UNIT)).all():
                self.wiring.block(label, f"{call.name} in {call.place} picks units by position")

    # Functions of several tensors.

    def meet(self, call: Call, operands: list[Any]) -> np.ndarray:
        """Join the units of tensors that are summed, or that must otherwise stay aligned."""
        reason = (
            f"{call.name} in {call.place} combines them with values that cannot be split, "
            "such as the model's input, a constant or the output of a function like LayerNorm"
        )
        labels = [self.take(operand) for operand in operands if not self._is_nothing(operand)]
        for other in labels[1:]:
            self.wiring.join(labels[0], other, reason)
        return max(labels, key=np.count_nonzero, default=_NO_UNIT)

    def _is_nothing(self, operand: Any) -> bool:
        if isinstance(operand, Tensor) and operand.numel() == 1:
            constant = operand not in self.labels and id(operand) not in self.names
            return constant and not operand.any()
        return is_zero(operand)

    def add(self, call: Call) -> None:
        self.give(call.result, self.meet(call, [call.input, call.argument(1, "other")]))

    def multiply(self, call: Call) -> None:
        labels = self.take(call.input), self.take(call.argument(1, "other"))
        factor, label = sorted(labels, key=np.count_nonzero)
        reason = f"{call.place} multiplies them by other units (a gate), which is not linear"
        self.wiring.block(factor, reason)
        if factor.any() and factor.size > 1:
            self.wiring.block(label, reason)
        self.give(call.result, label)

    def divide(self, call: Call) -> None:
        if call.kwargs.get("rounding_mode") is None and call.argument(1, "other") is not call.input:
            self.keep(call)

    def concatenate(self, call: Call) -> None:
        pieces = [piece for piece in call.argument(0, "tensors") if piece.numel()]
        dim = call.argument(1, "dim", call.kwargs.get("axis", 0))
        dim = min(1, call.result.ndim - 1) if call.name == "hstack" else dim
        labels = [self.take(piece) for piece in pieces]
        if not any(label.any() for label in labels):
            return
        if call.name == "stack":
            self.give(call.result, np.expand_dims(self.meet(call, pieces), dim))
        elif any(label.size != label.shape[dim] for label in labels):  # not along the units
            if all(label.shape[dim] == 1 for label in labels):
                self.give(call.result, self.meet(call, pieces))
            else:
                self._understood.clear()
        else:
            # New nodes keep two pieces with the same units, such as two poolings, apart.
            parts = [self.wiring.renumber(label) for label in labels]
            for label, part in zip(labels, parts, strict=True):
                self.wiring.join(label, part, "")
            counts = [
                1 + piece.shape[dim] - part.size for piece, part in zip(pieces, parts, strict=True)
            ]
            repeated = [part.repeat(n, dim) for part, n in zip(parts, counts, strict=True)]
            self.give(call.result, np.concatenate(repeated, dim))

    def matmul(self, call: Call) -> None:
        left, right = call.input, call.argument(1, "other", call.kwargs.get("mat2"))
        if id(right) in self.names or right in self.transposes:
            inputs = self.channels(call, left, -1)
            self.attach(call, right, max(right.ndim - 2, 0), Role.READS, inputs)
            return
        if min(left.ndim, right.ndim) < 2:
            return
        first, second = self.take(left), self.take(right)
        if first.any() and second.any():
            self.contract(call, self.channels(call, left, -1), self.channels(call, right, -2))
        elif first.shape[-1] == second.shape[-2] == 1:  # attention weights times values
            self.give(call.result, first + second)
        else:
            self._understood.clear()

    def attention(self, call: Call) -> None:
        query, key, value = (call.argument(*pair) for pair in enumerate(["query", "key", "value"]))
        self.contract(call, self.channels(call, query, -1), self.channels(call, key, -1))
        self.give(call.result, self.channels(call, value, -1))

    def contract(self, call: Call, queries: np.ndarray, keys: np.ndarray) -> None:
        reason = f"{call.place} takes their inner product with values that cannot be split"
        self.wiring.join(queries, keys, reason)


_LOOKS_AT_SHAPE = re.compile(
    "size|shape|dim|ndim|ndimension|numel|nelement|len|stride|dtype|device|get_device|layout|"
    "requires_grad|grad_fn|repr|format|is_(?!nonzero)\\w+|new_\\w+|ones_like|element_size"
)
_RULES: list[tuple[str, Callable[[Tracer, Call], None]]] = [
    (r"linear|conv(_transpose)?\dd", Tracer.affine),
    ("embedding", Tracer.embedding),
    ("batch_norm|instance_norm", Tracer.batch_norm),
    ("prelu", Tracer.prelu),
    ("leaky_relu|abs|neg|zeros_like|contiguous|clone|detach|data", Tracer.keep),
    ("to|type|type_as|float|double|half|bfloat16|cpu|cuda", Tracer.keep),
    ("|".join(DROPOUTS), Tracer.dropout),
    ("masked_fill", Tracer.masked_fill),
    (r"(adaptive_|fractional_)?(max|avg|lp)_pool\dd(_with_indices)?", Tracer.pool),
    ("interpolate", Tracer.interpolate),
    ("pad", Tracer.pad),
    ("mean|sum|a?max|a?min|cumsum", Tracer.reduce),
    ("(view|reshape|expand)(_as)?|(un)?flatten|ravel|(un)?squeeze|repeat|tile", Tracer.move),
    ("permute|transpose|t|m?T|move(dim|axis)|swap(dims|axes)|flip|roll", Tracer.move),
    ("getitem|select|narrow|index_select|gather|chunk|split|unbind", Tracer.move),
    ("[ir]?(add|sub)|maximum|minimum", Tracer.add),
    ("[ir]?mul|multiply", Tracer.multiply),
    ("i?truediv|div|divide", Tracer.divide),
    ("cat|concat|concatenate|h?stack", Tracer.concatenate),
    ("matmul|b?mm", Tracer.matmul),
    ("scaled_dot_product_attention", Tracer.attention),
]
