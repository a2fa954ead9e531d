"""The layers that KGI acts on, and how they are wired in a model."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase
from torch.nn.modules.dropout import _DropoutNd
from torch.nn.utils import parametrize
from torch.nn.utils.parametrizations import _WeightNorm
from torch.nn.utils.weight_norm import WeightNorm

from nntheory.core.copies import require_model
from nntheory.core.inputs import Inputs, read_inputs
from nntheory.core.models import eagerly, refresh_weights
from nntheory.core.networks import evaluating
from nntheory.core.seeds import seeded


class _ByName(type):
    def __instancecheck__(cls, module: Any) -> bool:
        named = any(kind.__name__ == cls.__name__ for kind in type(module).__mro__)
        return named and hasattr(module, "nf")


class Conv1D(nn.Module, metaclass=_ByName):
    """Matches Hugging Face's linear layer, as in GPT-2, whose weight is stored transposed."""

    nf: int  # the number of outputs
    weight: Tensor
    bias: Tensor


Layer = nn.Linear | Conv1D | nn.Conv1d | nn.Conv2d | nn.Conv3d
ChannelNorm = _NormBase  # batch and instance normalisation, which subtract each channel's mean
Norm = ChannelNorm | nn.GroupNorm | nn.LayerNorm


def require_layers(model: nn.Module) -> None:
    """Refuse what is not a real model with values and at least one `Layer`."""
    require_model(model)
    if not any(isinstance(module, Layer) for module in model.modules()):
        scripted = any(isinstance(module, torch.jit.ScriptModule) for module in model.modules())
        raise ValueError(
            "TorchScript hides the model's layers; initialise the plain module, then script it"
            if scripted
            else "model must hold an nn.Linear or a convolution"
        )
    for name, values in model.named_parameters():
        if values.is_complex():
            raise ValueError(f"{name!r} is complex; knots are defined for real networks only")


def weight_of(layer: Layer) -> Tensor:
    """Return the layer's weight with a row for each neuron."""
    return layer.weight.T if isinstance(layer, Conv1D) else layer.weight


def assignments(module: nn.Module, name: str, values: Tensor) -> dict[Tensor, Tensor]:
    """Return what to put in which parameters so that the module's tensor `name` holds `values`.

    A weight's `values` have a row for each neuron. The result is empty if the tensor is computed
    from parameters in any other way than by weight normalisation.
    """
    if name.startswith("weight") and isinstance(module, Conv1D):
        values = values.reshape(module.nf, -1).T
    own = dict(module.named_parameters(remove_duplicate=False))
    if name in own:
        return {own[name]: values.reshape(own[name].shape)}
    rules = [h for h in module._forward_pre_hooks.values() if getattr(h, "name", None) == name]
    sources = f"{name}_g", f"{name}_v"
    if parametrize.is_parametrized(module, name):
        rules = list(module.get_submodule(f"parametrizations.{name}").children())
        sources = f"parametrizations.{name}.original0", f"parametrizations.{name}.original1"
    if len(rules) != 1 or not isinstance(rules[0], WeightNorm | _WeightNorm):
        return {}
    if not own.keys() >= set(sources):  # one of them is pruned in its turn
        return {}
    values = values.reshape(own[sources[1]].shape)
    length = torch.norm_except_dim(values, 2, rules[0].dim)
    # A row of zeros has no direction, so it keeps the old one.
    direction = torch.where(length > 0, values, own[sources[1]].detach().to(values))
    return {own[sources[0]]: length, own[sources[1]]: direction}


def layer_input(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Tensor:
    """Return the input of a layer's call, whether it was passed by position or by name."""
    return args[0] if args else next(iter(kwargs.values()))


def as_rows(module: Layer | Norm, values: Tensor) -> Tensor:
    """Lay out an input or output of `module` with a column for each feature or channel."""
    if isinstance(module, nn.Linear | Conv1D):
        return values.reshape(-1, values.shape[-1])
    if isinstance(module, nn.LayerNorm):
        return values.flatten(-len(module.normalized_shape)).reshape(-1, module.weight.numel())
    axis = 1 if isinstance(module, Norm) else -1 - len(module.kernel_size)
    return values.movedim(axis, -1).reshape(-1, values.shape[axis])


@contextmanager
def probing(model: nn.Module) -> Iterator[None]:
    """Let `model` run as it would next, but without dropout and without leaving a trace."""
    buffers = [(buffer, buffer.detach().clone()) for buffer in model.buffers()]
    stores: list[dict[str, Any]] = [s for m in model.modules() for s in (vars(m), m._buffers)]
    kept = [dict(store) for store in stores]
    learning = [m for m in model.modules() if isinstance(m, ChannelNorm) and m.training]
    with eagerly(), seeded(0, next(model.parameters(), torch.empty(0)).device):
        try:
            model.eval()
            for norm in learning:
                norm.train()  # fresh running statistics say nothing of what training will see
            for module in model.modules():
                if isinstance(module, nn.DataParallel):
                    module.device_ids = []  # its replicas would be other modules
            refresh_weights(model)
            yield
        finally:
            for buffer, saved in buffers:  # an expanded one can be read, and not written to
                if buffer.layout is not torch.strided or not buffer.equal(saved):
                    buffer.detach().copy_(saved)
            for store, before in zip(stores, kept, strict=True):
                store.clear()
                store.update(before)


def settle(model: nn.Module) -> None:
    """Bring computed weights up to date after a change, without a step of any power iteration."""
    with torch.inference_mode(False), torch.enable_grad(), evaluating(model):
        refresh_weights(model)


def read_example(model: nn.Module, example_input: Any) -> Inputs:
    """Return `example_input` as arguments on which `model` runs."""
    if isinstance(example_input, Inputs):
        return example_input
    return read_inputs(example_input, "example_input", model, partial(run, model))


def run(
    model: nn.Module,
    example_input: Any,
    *,
    before: Callable[[Any, Tensor], None] = lambda module, values: None,
    after: Callable[[Any, Tensor], None] = lambda module, output: None,
) -> None:
    """Run `model` once, calling `before` on each layer's input and `after` on its output."""
    inputs = read_example(model, example_input)
    transformed = torch._C._are_functorch_transforms_active  # torch.func hides a tensor's values

    @torch.no_grad()
    def ahead(module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if not transformed():
            before(module, layer_input(args, kwargs))

    def behind(module: nn.Module, args: tuple[Any, ...], output: Tensor) -> None:
        if not transformed():
            after(module, output)

    with probing(model), ExitStack() as hooks:
        # A transformer's fast path for inference would hand its layers ragged tensors.
        attention = torch.backends.mha
        hooks.callback(attention.set_fastpath_enabled, attention.get_fastpath_enabled())
        attention.set_fastpath_enabled(False)
        for module in model.modules():
            if isinstance(module, Layer | Norm):
                hooks.enter_context(module.register_forward_pre_hook(ahead, with_kwargs=True))
                hooks.enter_context(module.register_forward_hook(behind))
        inputs.feed(model)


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
        if isinstance(module, Layer) and isinstance(output, Tensor):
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
