"""The layers that KGI acts on, and how they are wired in a model."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase
from torch.nn.modules.dropout import _DropoutNd
from torch.utils._pytree import tree_map_only

from nntheory.core.networks import evaluating, seeded

Layer = nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d
ChannelNorm = _NormBase  # batch and instance normalisation, which subtract each channel's mean
Norm = ChannelNorm | nn.GroupNorm | nn.LayerNorm


def layer_input(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Tensor:
    """Return the input of a layer's call, whether it was passed by position or by name."""
    return args[0] if args else next(iter(kwargs.values()))


def as_rows(module: Layer | Norm, values: Tensor) -> Tensor:
    """Lay out an input or output of `module` with a column for each feature or channel."""
    if isinstance(module, nn.Linear):
        return values.reshape(-1, values.shape[-1])
    if isinstance(module, nn.LayerNorm):
        return values.flatten(-len(module.normalized_shape)).reshape(-1, module.weight.numel())
    axis = 1 if isinstance(module, Norm) else -1 - len(module.kernel_size)
    return values.movedim(axis, -1).reshape(-1, values.shape[axis])


@contextmanager
def probing(model: nn.Module) -> Iterator[None]:
    """Let `model` run as it would next, but without dropout and without leaving a trace."""
    buffers = [(buffer, buffer.clone()) for buffer in model.buffers()]
    learning = [m for m in model.modules() if isinstance(m, ChannelNorm) and m.training]
    with torch.inference_mode(False), torch.no_grad(), seeded(0), evaluating(model):
        for norm in learning:
            norm.train()  # fresh running statistics say nothing of what training will see
        try:
            yield
        finally:
            for buffer, saved in buffers:
                buffer.copy_(saved)


def run(
    model: nn.Module,
    example_input: Any,
    *,
    before: Callable[[Any, Tensor], None],
    after: Callable[[Any, Tensor], None] = lambda module, output: None,
) -> None:
    """Run `model` once, calling `before` on each layer's input and `after` on its output."""
    with ExitStack() as hooks, probing(model):
        # A transformer's fast path for inference would hand its layers ragged tensors.
        attention = torch.backends.mha
        hooks.callback(attention.set_fastpath_enabled, attention.get_fastpath_enabled())
        attention.set_fastpath_enabled(False)
        given = tree_map_only(Tensor, Tensor.clone, example_input)  # the model may edit its input
        for module in model.modules():
            if isinstance(module, Layer | Norm):
                hooks.enter_context(
                    module.register_forward_pre_hook(
                        lambda m, args, kwargs: before(m, layer_input(args, kwargs)),
                        with_kwargs=True,
                    )
                )
                hooks.enter_context(module.register_forward_hook(lambda m, _, y: after(m, y)))
        try:
            model(*(given if isinstance(given, tuple) else (given,)))
        except (RuntimeError, TypeError, IndexError) as error:
            raise ValueError(
                f"the model does not run on example_input ({error}); pass a batch that it accepts, "
                "in its dtype and on its device, or a tuple of its arguments"
            ) from error


def following_norms(model: nn.Module, example_input: Any) -> dict[Layer, Norm]:
    """Map each layer to the normalisation layer that takes its output, where there is one.

    Dropout or a view, such as a transpose, may come between. Without an example, only neighbours
    in an `nn.Sequential` can be told.
    """
    if example_input is None:
        chains = (module for module in model.modules() if isinstance(module, nn.Sequential))
        return {
            first: second
            for chain in chains
            for first, second in pairwise(_steps(chain))
            if isinstance(first, Layer) and isinstance(second, Norm)
        }
    outputs: dict[tuple[int, int], tuple[Layer, Tensor, int]] = {}
    norms: dict[Layer, Norm] = {}

    def after(module: Layer | Norm, output: Tensor) -> None:
        if isinstance(module, Layer):
            outputs[_memory(output)] = module, output, output._version

    def before(module: Layer | Norm, values: Tensor) -> None:
        if isinstance(module, Norm) and _memory(values) in outputs:
            layer, output, version = outputs[_memory(values)]
            if output._version == version:  # else an in-place activation or sum came between
                norms.setdefault(layer, module)

    run(model, example_input, before=before, after=after)
    return norms


def _memory(values: Tensor) -> tuple[int, int]:
    """Return a key that a tensor shares with the views of its whole, for as long as it lives."""
    return values.data_ptr(), values.numel()


def _steps(chain: nn.Sequential) -> Iterator[nn.Module]:
    """Yield the modules that `chain` applies in turn, less those that leave their input alone."""
    for module in chain:
        if type(module) is nn.Sequential:
            yield from _steps(module)
        elif not isinstance(module, nn.Identity | _DropoutNd):
            yield module
