"""The exponential loss of a two-class network with one output."""

import math
from collections.abc import Callable

from torch import Tensor

from nntheory.core.arrays import as_tensor

Loss = Callable[[Tensor, Tensor], Tensor]


def exponential_loss(outputs: Tensor, y: Tensor) -> Tensor:
    """Return the mean of exp(−q_k) over the margins q_k = y_k Φ(x_k), for N labels in ±1.

    >>> import torch
    >>> exponential_loss(torch.zeros(2, 1), torch.tensor([1.0, -1.0])).item()
    1.0
    """
    return (-_margins(outputs, y)).exp().mean()


def log_exponential_loss(outputs: Tensor, y: Tensor) -> Tensor:
    """Return the logarithm of `exponential_loss`, without underflow.

    Its gradient has the same direction, so gradient flow follows the same curve, much faster.

    >>> import torch
    >>> log_exponential_loss(torch.tensor([[5000.0]]), torch.ones(1)).item()
    -5000.0
    """
    return (-_margins(outputs, y)).logsumexp(0) - math.log(len(y))


def _margins(outputs: Tensor, y: Tensor) -> Tensor:
    if not isinstance(outputs, Tensor):  # a tensor must keep its gradient
        outputs = as_tensor(outputs, "outputs")
    if not isinstance(y, Tensor):
        y = as_tensor(y, "y").to(outputs.device)
    if outputs.numel() != len(y):
        raise ValueError(
            f"the exponential loss needs one output a sample, not shape {tuple(outputs.shape)} "
            f"for {len(y)} samples; pass another `loss`, such as cross-entropy"
        )
    return y.reshape(-1) * outputs.reshape(-1)
