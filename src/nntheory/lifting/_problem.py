"""The arguments that `classify` and `polish` share, checked and turned into a landscape."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from nntheory.core.arguments import require_numbers
from nntheory.core.copies import require_model
from nntheory.core.devices import resolve_device
from nntheory.core.seeds import seeded, torch_generator
from nntheory.lifting._landscape import Landscape
from nntheory.lifting._losses import SQUARED
from nntheory.lifting._resolution import Draw


def require_tolerance(tolerance: float) -> None:
    """Refuse a bar that the norm of a gradient cannot be held to."""
    require_numbers(tolerance=tolerance)
    if not 0 <= tolerance < math.inf:
        raise ValueError(f"tolerance must be finite and not negative, not {tolerance}")


@contextmanager
def problem(
    model: nn.Module,
    x: Any,
    y: Any,
    loss: Callable[[Tensor, Tensor], Tensor],
    objective: Callable[[Any], Tensor] | None,
    seed: int,
) -> Iterator[tuple[Landscape, Draw]]:
    """Yield the landscape, and a source of random unit vectors, with every generator seeded."""
    if objective is None and y is None:
        raise ValueError("pass both x and y, or objective=, a function of the model")
    if objective is not None and not (x is None and y is None and loss is SQUARED):
        raise ValueError("objective takes the place of x, y and loss; pass it alone")
    for name, function in (
        ("loss", loss),
        ("objective", SQUARED if objective is None else objective),
    ):
        if not callable(function):
            raise ValueError(f"{name} must be a function, not a {type(function).__name__}")
    generator = torch_generator(seed)
    require_model(model)
    device = next((parameter.device for parameter in model.parameters()), "cpu")

    def draw(size: int) -> Tensor:
        vector = torch.randn(size, generator=generator, dtype=torch.float64).to(device)
        return vector / vector.norm()

    with seeded(seed, resolve_device(device, float64=True)):  # the model itself may draw
        yield Landscape(model, x, y, loss, objective), draw
