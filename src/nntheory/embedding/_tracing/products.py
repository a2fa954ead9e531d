"""Rules for matrix products, which are all read as an `einsum`."""

import numpy as np
from torch import Tensor

from nntheory.embedding._tracing.calls import Call, tensors_in
from nntheory.embedding._tracing.joins import meet
from nntheory.embedding._tracing.tracer import NO_UNIT, Tracer
from nntheory.embedding._tracing.wiring import Role

Term = tuple[Tensor, str]  # an operand, and a letter for each of its axes
_BATCH = "αβγδεζηθικλμ"  # for axes that have no letter of their own


def matmul(tracer: Tracer, call: Call) -> None:
    left, right, *_ = tensors_in((call.args, call.kwargs))
    pair = (right, left) if call.name == "rmatmul" else (left, right)
    tracer.give(call.result, _matmul(tracer, call, *pair))


def addmm(tracer: Tracer, call: Call) -> None:
    if len(call.args) == 3:
        label = _matmul(tracer, call, *call.args[1:])
        tracer.give(call.result, meet(tracer, call, [call.input], label))


def einsum(tracer: Tracer, call: Call) -> None:
    if not isinstance(equation := call.args[0], str):
        return
    operands = list(tensors_in(call.args[1:]))
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    if not arrow:
        once = [letter for letter in inputs if letter.isalpha() and inputs.count(letter) == 1]
        output = "..." + "".join(sorted(once))
    *terms, result = (
        (tensor, letters.replace("...", _batch(tensor.ndim + 3 - len(letters))))
        for tensor, letters in zip(
            [*operands, call.result], [*inputs.split(","), output], strict=True
        )
    )
    if all(len(set(letters)) == len(letters) for _, letters in terms):
        tracer.give(call.result, _product(tracer, call, terms, result[1]))


def attention(tracer: Tracer, call: Call) -> None:
    query, key, value = (call.argument(*pair) for pair in enumerate(["query", "key", "value"]))
    _contract(tracer, call, tracer.channels(call, query, -1), tracer.channels(call, key, -1))
    tracer.give(call.result, tracer.channels(call, value, -1))


def _contract(tracer: Tracer, call: Call, queries: np.ndarray, keys: np.ndarray) -> None:
    for nodes in (queries, keys) if tracer.wiring.idle else ():
        reason = f"{call.place} takes their inner product, which a new unit would add to"
        tracer.wiring.block(nodes, reason)
    reason = f"{call.place} takes their inner product with values that cannot be widened"
    tracer.wiring.join(queries, keys, reason)


def _batch(count: int) -> str:
    return _BATCH[len(_BATCH) - max(count, 0) :]


def _matmul(tracer: Tracer, call: Call, left: Tensor, right: Tensor) -> np.ndarray:
    rows, columns = "i" * (left.ndim > 1), "j" * (right.ndim > 1)
    terms = [
        (left, _batch(left.ndim - 2) + rows + "k"),
        (right, _batch(right.ndim - 2) + "k" + columns),
    ]
    return _product(tracer, call, terms, _batch(max(left.ndim, right.ndim) - 2) + rows + columns)


def _product(tracer: Tracer, call: Call, terms: list[Term], output: str) -> np.ndarray:
    """Return the label of a product whose result has the axes `output`."""
    if len(terms) == 2:
        for data, weight in terms, terms[::-1]:
            if tracer.weight(weight[0]) and (read := _read_axis(tracer, data, weight, output)):
                return _layer(tracer, call, data, weight, read, output)

    held = [term for term in terms if tracer.take(term[0]).any()]
    for letter in sorted({letter for _, letters in held for letter in letters} - set(output)):
        pair = [term for term in terms if letter in term[1]]
        if len(pair) == 2 and all(_lies_along(tracer, term, letter) for term in pair):
            nodes = (tracer.channels(call, t, letters.index(letter)) for t, letters in pair)
            _contract(tracer, call, *nodes)
            held = [term for term in held if letter not in term[1]]
    kept = []
    for term in held:
        if set(_unit_axes(tracer, term)) <= set(output):
            kept.append(term)
        else:
            tracer.wiring.block(tracer.take(term[0]), f"{call} sums over the units")
    for tensor, _ in kept[:-1]:
        reason = f"{call} multiplies them by other units (a gate), which is not linear"
        tracer.wiring.block(tracer.take(tensor), reason)
    if not kept:
        return NO_UNIT
    label, axes = tracer.take(kept[-1][0]), _unit_axes(tracer, kept[-1])
    if any(term is not kept[-1] and set(axes) & set(term[1]) for term in terms):
        tracer.wiring.suspect(
            label, f"{call} applies a gate or a tensor with an entry for each unit"
        )
    return _laid_out(label.squeeze(), axes, output)


def _layer(
    tracer: Tracer, call: Call, data: Term, weight: Term, read: str, output: str
) -> np.ndarray:
    """A weight reads the axis `read` of `data`, and writes new units."""
    matrix, letters = weight
    inputs = tracer.channels(call, data[0], data[1].index(read))
    tracer.attach(call, matrix, letters.index(read), Role.READS, inputs)
    written = [letter for letter in letters if letter in output and letter not in data[1]]
    if not written or not getattr(tracer.weight(matrix), "trained", False):
        return NO_UNIT
    outputs = tracer.wiring.new(matrix.shape[letters.index(written[-1])])
    tracer.attach(call, matrix, letters.index(written[-1]), Role.WRITES, outputs)
    return _laid_out(outputs, written[-1], output)


def _read_axis(tracer: Tracer, data: Term, weight: Term, output: str) -> str:
    """Return the axis of units that `weight` sums over, or "" if it works along other axes."""
    summed = [letter for letter in data[1] if letter in weight[1] and letter not in output]
    if tracer.take(data[0]).any():
        summed = [letter for letter in summed if _lies_along(tracer, data, letter)]
    return summed[-1] if summed else ""


def _unit_axes(tracer: Tracer, term: Term) -> str:
    sizes = tracer.take(term[0]).shape
    return "".join(letter for letter, size in zip(term[1], sizes, strict=True) if size > 1)


def _lies_along(tracer: Tracer, term: Term, letter: str) -> bool:
    label, dim = tracer.take(term[0]), term[1].index(letter)
    return bool(label.any()) and label.size == label.shape[dim] == term[0].shape[dim]


def _laid_out(nodes: np.ndarray, axes: str, output: str) -> np.ndarray:
    """Return the label of a tensor with the axes `output`, given its nodes along `axes`."""
    ordered = nodes.transpose([axes.index(letter) for letter in output if letter in axes])
    return ordered.reshape([nodes.shape[axes.index(a)] if a in axes else 1 for a in output])
