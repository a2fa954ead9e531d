"""Many networks of one architecture, evaluated as one.

Activations have shape (networks, features, points), so that each layer is one batched product.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from nntheory.core.copies import gradient_hooks
from nntheory.core.models import is_altered

Function = Callable[[Tensor], Tensor]
_ELEMENTWISE = (nn.Identity, nn.ReLU, nn.LeakyReLU, nn.GELU, nn.SiLU, nn.Softplus, nn.Sigmoid)


class Residual(nn.Sequential):
    """A block that adds its input to what its layers make of it: x + f(x).

    >>> Residual(nn.ReLU())(torch.tensor([-1.0, 1.0])).tolist()
    [-1.0, 2.0]
    """

    def forward(self, input: Tensor) -> Tensor:
        """Return `input` plus the output of the layers."""
        return input + super().forward(input)


class _Tanh(torch.autograd.Function):
    """tanh x = 2σ(2x) − 1, which on some processors is five times as fast as `torch.tanh`."""

    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        y = (2 * x).sigmoid_().mul_(2).sub_(1)
        context.save_for_backward(y)
        return y

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return torch.ops.aten.tanh_backward(gradient, *context.saved_tensors)


def can_stack(model: nn.Module) -> bool:
    """Say whether a `Stack` computes what `model` does, and would train the same parameters."""
    return (
        not is_altered(model)
        and all(_is_known(module) for module in model.modules())
        and all(p.requires_grad and not gradient_hooks(p) for p in model.parameters())
    )


def _is_known(module: nn.Module) -> bool:
    # Types are matched exactly, since a subclass may compute something else.
    own = {name for name, _ in module.named_parameters(recurse=False)}
    if module._backward_hooks or module._backward_pre_hooks:
        return False
    if type(module) is nn.Linear:
        return own == ({"weight"} if module.bias is None else {"weight", "bias"})
    if type(module) is nn.BatchNorm1d:
        return len(own) == 2 and module.track_running_stats and module.momentum is not None
    if type(module) is nn.LayerNorm:
        return len(own) == 2 and len(module.normalized_shape) == 1
    return not own and type(module) in (nn.Sequential, Residual, nn.Tanh, *_ELEMENTWISE)


class Stack:
    """The parameters of `models` in one vector, `flat`, and their forward pass, `forward`."""

    def __init__(self, models: Sequence[nn.Module]) -> None:
        # Each parameter of the first model, with its counterparts in the others.
        twins = list(zip(*(model.parameters() for model in models), strict=True))
        self.flat = torch.cat([torch.stack(group).detach().flatten() for group in twins])
        pieces = self.flat.split([len(models) * group[0].numel() for group in twins])
        self._stacked: dict[Tensor, Tensor] = {
            group[0]: piece.view(len(models), len(group[0]), -1).detach().requires_grad_()
            for group, piece in zip(twins, pieces, strict=True)
        }
        self.parameters = list(self._stacked.values())
        for group in zip(*(model.buffers() for model in models), strict=True):
            self._stacked[group[0]] = torch.stack(group)
        self._keys = [*models[0].parameters(), *models[0].buffers()]
        self.forward = self._translate(models[0])

    def copy_to(self, models: Sequence[nn.Module]) -> None:
        """Write the present parameters and running statistics into `models`."""
        for index, model in enumerate(models):
            for key, own in zip(self._keys, [*model.parameters(), *model.buffers()], strict=True):
                own.detach().copy_(self._stacked[key][index].detach().view_as(own))

    def _translate(self, module: nn.Module) -> Function:
        if type(module) is nn.Sequential or type(module) is Residual:
            layers = [self._translate(layer) for layer in module]
            for index, (first, second) in enumerate(pairwise(module), 1):
                if type(first) is nn.Linear and type(second) is nn.ReLU:
                    layers[index] = torch.relu_  # nothing else needs the layer's output

            def chain(x: Tensor) -> Tensor:
                return reduce(lambda values, layer: layer(values), layers, x)

            return (lambda x: x + chain(x)) if type(module) is Residual else chain
        if type(module) is nn.Linear:
            weight = self._stacked[module.weight]
            if module.bias is None:
                return weight.bmm
            bias = self._stacked[module.bias]
            return lambda x: bias.baddbmm(weight, x)
        if type(module) is nn.Tanh:
            return _Tanh.apply
        if type(module) is nn.BatchNorm1d:
            return self._batch_norm(module)
        if type(module) is nn.LayerNorm:
            return self._layer_norm(module)
        return module.forward

    def _batch_norm(self, norm: nn.BatchNorm1d) -> Function:
        names = "running_mean", "running_var", "weight", "bias", "num_batches_tracked"
        mean, variance, gamma, beta, batches = (self._stacked[getattr(norm, n)] for n in names)

        def normalize(x: Tensor) -> Tensor:
            batches.add_(1)
            return functional.batch_norm(
                x.reshape(1, -1, x.shape[-1]),  # every network's features as channels of one
                *(mean.view(-1), variance.view(-1), gamma.view(-1), beta.view(-1)),
                training=True,
                momentum=norm.momentum or 0.0,
                eps=norm.eps,
            ).view_as(x)

        return normalize

    def _layer_norm(self, norm: nn.LayerNorm) -> Function:
        gamma, beta = self._stacked[norm.weight], self._stacked[norm.bias]

        def normalize(x: Tensor) -> Tensor:
            centred = x - x.sum(1, keepdim=True) / x.shape[1]
            variance = (centred * centred).sum(1, keepdim=True) / x.shape[1]
            return centred * (variance + norm.eps).rsqrt() * gamma + beta

        return normalize
