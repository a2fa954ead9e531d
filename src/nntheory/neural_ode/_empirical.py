"""The neural tangent kernel of a finite network, without its Jacobian."""

import copy
from contextlib import ExitStack

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from nntheory.core.arrays import as_tensor
from nntheory.core.models import eagerly, unwrapped
from nntheory.neural_ode._models import NeuralODE, TiedResNet
from nntheory.neural_ode._network import ScaledLinear

_BLOCK = 2**21  # entries in the largest temporary matrix


@eagerly()
def empirical_ntk(model: NeuralODE | TiedResNet, x: Tensor | ArrayLike) -> Tensor:
    """Return the N × N matrix ⟨∇f(xᵢ), ∇f(xⱼ)⟩, with gradients in U, W and v.

    A matrix used L times has the gradient Σₗ gₗ aₗᵀ, where aₗ is what it was applied to and gₗ is
    the derivative of f with respect to the product. So with samples as rows its share is

        Σₗ Σₘ (aₗ aₘᵀ) ⊙ (gₗ gₘᵀ),

    which takes one forward pass, one backward pass and L²N²n operations. Where the network is so
    deep that forming the gradients is cheaper, at Nn²(L + N), they are formed, a few rows at a
    time. The model must have one output. An ODE is differentiated through its solver.

    >>> from nntheory.neural_ode import Network
    >>> model = TiedResNet(Network(3, 16, activation="tanh", seed=0), depth=4)
    >>> x = torch.ones(1, 3)
    >>> gradients = torch.autograd.grad(model(x).sum(), list(model.parameters()))
    >>> torch.allclose(empirical_ntk(model, x), sum((part**2).sum() for part in gradients))
    True
    """
    model = unwrapped(model)
    if not isinstance(model, NeuralODE | TiedResNet):
        raise ValueError(
            f"the model is a {type(model).__name__}; pass NeuralODE(network) or "
            "TiedResNet(network, depth)"
        )
    network = model.network
    if network.outputs not in (None, 1):
        raise ValueError(f"the model has {network.outputs} outputs; build it with one")
    if isinstance(model, NeuralODE):
        model = copy.copy(model)
        model.adjoint = False
    uses: list[tuple[ScaledLinear, Tensor, Tensor]] = []
    layers = (network.u, network.w, network.v)
    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(
                layer.register_forward_hook(
                    lambda module, arguments, product: uses.append((module, arguments[0], product)),
                    prepend=True,  # another hook may change the product
                )
            )
        outputs = model(as_tensor(x, "x").to(next(network.parameters())).requires_grad_())
    derivatives = torch.autograd.grad(
        outputs.sum(), [product for *_, product in uses], retain_graph=True, materialize_grads=True
    )
    kernel = outputs.new_zeros(len(outputs), len(outputs))
    for layer in layers:
        if "weight" not in dict(layer.named_parameters()):
            kernel += _from_sources(layer, outputs)
            continue
        own = [index for index, use in enumerate(uses) if use[0] is layer]
        arguments = torch.stack([uses[index][1].detach() for index in own])
        signals = torch.stack([derivatives[index] for index in own])
        (count, samples, fan_in), fan_out = arguments.shape, signals.shape[2]
        gram_cost = count**2 * samples * (fan_in + fan_out) / 2
        gradient_cost = fan_in * fan_out * (count + samples)
        share = _from_grams if gram_cost <= gradient_cost else _from_gradients
        kernel += layer.scale**2 * share(arguments, signals)
    return kernel


def _from_sources(layer: ScaledLinear, outputs: Tensor) -> Tensor:
    """Return the share of the parameters from which a pruned or normalised matrix is computed."""
    sources = [parameter for parameter in layer.parameters() if parameter.requires_grad]
    if not sources:
        raise ValueError("a pruned or normalised matrix is frozen; let it require a gradient")
    rows = (torch.autograd.grad(output, sources, retain_graph=True) for output in outputs)
    gradients = torch.stack([torch.cat([part.flatten() for part in row]) for row in rows])
    return gradients @ gradients.T


def _from_grams(arguments: Tensor, signals: Tensor) -> Tensor:
    """Sum the terms with l ≤ m; the others are their transposes."""
    count, samples, _ = arguments.shape
    size = max(1, min(64 // samples, _BLOCK // (count * samples**2)))
    half = arguments.new_zeros(samples, samples)
    for start in range(0, count, size):
        products, factor = (
            side[start : start + size].flatten(0, 1) @ side[start:].flatten(0, 1).T
            for side in (arguments, signals)
        )
        blocks = products.mul_(factor).view(-1, samples, count - start, samples).sum(dim=0)
        half += blocks[:, :size].sum(dim=1) / 2 + blocks[:, size:].sum(dim=1)
    return half + half.T


def _from_gradients(arguments: Tensor, signals: Tensor) -> Tensor:
    _, samples, fan_in = arguments.shape
    kernel = arguments.new_zeros(samples, samples)
    for rows in signals.split(max(1, _BLOCK // (samples * fan_in)), dim=2):
        gradients = (rows.permute(1, 2, 0) @ arguments.transpose(0, 1)).flatten(1)
        kernel += gradients @ gradients.T
    return kernel
