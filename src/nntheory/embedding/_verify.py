"""Check that a map keeps a model's function, in a way that does not depend on its weights.

A dead unit passes any comparison of outputs. So we compare on a scratch copy in which the tensors
that the map touches are drawn afresh and no ReLU can give zero, and we compare the output of
every linear layer as well as the model's, in case something later saturates.
"""

import math
import re

import torch
from torch import Tensor, nn

from nntheory.embedding._map import SplitMap
from nntheory.embedding._tracing.probe import Call, ForwardError, Probe, tensors_in

_LINEAR = re.compile(r"linear|conv(_transpose)?\dd|matmul|b?mm|scaled_dot_product_attention")
_FIXED_SIZE = (
    "look in the forward pass for a size written as a number, such as view(-1, 400) in place of "
    "flatten(1), for a tensor with one entry for each unit, or for a factor computed from the width"
)


def find_fault(probe: Probe, narrow: nn.Module, split_map: SplitMap) -> str | None:
    """Return why `split_map` changes the function of `narrow`, a scratch model, or None."""
    touched = {stretch.name for stretch in split_map.stretches}
    _redraw(narrow, touched)
    wide = split_map.widen(narrow)
    silent = {
        id(p): name for name, p in narrow.named_parameters() if name in touched and p.ndim > 1
    }
    for training in probe.modes:
        before, after = _Recorder(silent), _Recorder({})
        try:
            outputs = list(tensors_in(probe.run(narrow, training, before)))
            wide_outputs = list(tensors_in(probe.run(wide, training, after)))
        except ForwardError as error:
            return f"at the new width {error}; {_FIXED_SIZE}"
        if [t.shape for t in outputs] != [t.shape for t in wide_outputs]:
            return f"the output changes its shape at the new width; {_FIXED_SIZE}"
        if len(before.results) != len(after.results):
            return f"other layers run at the new width; {_FIXED_SIZE}"
        before.results += [("the model", tensor) for tensor in outputs]
        after.results += [("the model", tensor) for tensor in wide_outputs]
        for (place, old), (_, new) in zip(before.results, after.results, strict=True):
            if old.shape == new.shape and relative_change(old, new) > before.tolerance:
                return f"the output of {place} changes at the new width; {_FIXED_SIZE}"
    if silent:
        return (
            f"{sorted(silent.values())} give only zeros or NaN on example_input, so the result "
            "cannot be verified; give a typical input"
        )
    return None


def relative_change(old: Tensor, new: Tensor) -> float:
    """Return the largest change in an entry, over the largest entry of `old`."""
    if not old.is_floating_point():
        return 0.0
    finite = old.isfinite()
    if not torch.equal(finite, new.isfinite()):
        return math.inf
    if not finite.any():
        return 0.0
    change, size = float((new - old)[finite].abs().max()), float(old[finite].abs().max())
    return change / size if size else change


class _Recorder:
    """Keeps what each linear function returns, and crosses off the weights that gave a signal."""

    def __init__(self, silent: dict[int, str]) -> None:
        self.silent = silent
        self.results: list[tuple[str, Tensor]] = []
        self.tolerance = 1e-9

    def __call__(self, call: Call) -> None:
        result = call.result
        if not (isinstance(result, Tensor) and result.is_floating_point()):
            return
        # A model may cast to a coarser type on the way, whatever type it was given.
        self.tolerance = max(self.tolerance, min(200 * torch.finfo(result.dtype).eps, 0.03))
        if _LINEAR.fullmatch(call.name):
            self.results.append((call.place, result.clone()))
        weights = [id(t) for t in tensors_in((call.args, call.kwargs)) if id(t) in self.silent]
        if weights and result.nan_to_num(0, 0, 0).any():
            for weight in weights:
                self.silent.pop(weight, None)


@torch.no_grad()
def _redraw(model: nn.Module, touched: set[str]) -> None:
    generator = torch.Generator().manual_seed(0)
    for name, parameter in model.named_parameters():
        if name in touched or not parameter.any():  # a layer of zeros would silence the rest
            fan_in = math.prod(parameter.shape[1:])
            parameter.copy_(torch.randn(parameter.shape, generator=generator) / fan_in**0.5)
