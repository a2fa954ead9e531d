"""Recognising a bias-free network with one hidden layer, dense or convolutional."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import unfold

from nntheory.core.copies import gradient_hooks

ARCHITECTURES = (
    "an nn.Sequential of Linear, (Leaky)ReLU, Linear, or of an unpadded Conv2d, (Leaky)ReLU, "
    "optionally a tiling AvgPool2d, Flatten, Linear; with one output, no biases and no hooks"
)


@dataclass(frozen=True, eq=False)
class Layout:
    """How a two-layer network reads a flattened sample x.

    Unit j adds a_jo times the mean over p of σ(w_j · x[taps[o, p]]), for each of its outputs o.
    So `taps` is outputs × pooling window × fan-in, and a dense layer's is 1 × 1 × features.
    """

    taps: Tensor
    slope: float


def layout_of(model: nn.Module, x: Tensor) -> Layout | None:
    """Return the model's layout on inputs like `x`, or None if it is not one of `ARCHITECTURES`."""
    # Exact types: a subclass or a hook may compute anything.
    if type(model) is not nn.Sequential or any(map(_has_hooks, model.modules())):
        return None
    layers: list = list(model)
    kinds = [nn.ReLU if type(layer) is nn.LeakyReLU else type(layer) for layer in layers]
    if kinds == [nn.Linear, nn.ReLU, nn.Linear] and x.ndim == 2:
        taps: Tensor | None = torch.arange(x.shape[1]).view(1, 1, -1)
    elif kinds == [nn.Conv2d, nn.ReLU, nn.Flatten, nn.Linear] and x.ndim == 4:
        taps = _convolution_taps(layers[0], nn.AvgPool2d(1), x)
    elif kinds == [nn.Conv2d, nn.ReLU, nn.AvgPool2d, nn.Flatten, nn.Linear] and x.ndim == 4:
        taps = _convolution_taps(layers[0], layers[2], x)
    else:
        return None
    first, last = layers[0], layers[-1]
    if taps is None or len(list(model.parameters())) != 2:
        return None
    shapes = first.weight[0].numel(), last.weight.shape
    if shapes != (taps.shape[2], (1, len(first.weight) * len(taps))):
        return None
    return Layout(taps, float(getattr(layers[1], "negative_slope", 0)))


def _has_hooks(module: nn.Module) -> bool:
    hooks = [module._forward_hooks, module._forward_pre_hooks]
    hooks += [module._backward_hooks, module._backward_pre_hooks]
    on_gradients = map(gradient_hooks, module.parameters(recurse=False))
    return any([*hooks, *on_gradients, "forward" in vars(module)])


def _convolution_taps(convolution: nn.Conv2d, pool: nn.AvgPool2d, x: Tensor) -> Tensor | None:
    unpadded = convolution.padding in ((0, 0), "valid") and convolution.groups == 1
    tiling = pool.stride == pool.kernel_size and not pool.padding and not pool.ceil_mode
    if not unpadded or not tiling or pool.divisor_override:
        return None
    size, dilation, stride = convolution.kernel_size, convolution.dilation, convolution.stride
    # Unfolding an image of indices lets torch say which pixel each weight reads.
    pixels = torch.arange(x[0].numel(), dtype=torch.float64).view(1, *x.shape[1:])
    patches = unfold(pixels, size, dilation, 0, stride)[0]
    height = (x.shape[2] - dilation[0] * (size[0] - 1) - 1) // stride[0] + 1
    grid = patches.view(len(patches), 1, height, -1)
    windows = unfold(grid, pool.kernel_size, stride=pool.kernel_size)
    return windows.permute(2, 1, 0).long().contiguous()
