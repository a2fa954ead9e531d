"""Two measures of how fast training converges."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nntheory.core.arguments import as_count, require_numbers
from nntheory.core.arrays import as_tensor


def slowness(losses: ArrayLike, first: int = 10) -> NDArray[np.float64]:
    """Return the paper's slowness: the mean logged loss over the mean of its `first` entries.

    `losses` has shape (…, entries), and the result (…). Lower is meant to be faster, but a run
    also scores lower for merely starting worse; `steps_to_common_loss` has no such bias.

    >>> slowness([[4, 2, 1, 1], [12, 2, 1, 1]], first=1).round(2).tolist()
    [0.5, 0.33]
    """
    curves = np.atleast_1d(_curves(losses))
    require_numbers(first=first)
    if not 1 <= first <= curves.shape[-1]:
        raise ValueError(
            f"first must lie between 1 and the {curves.shape[-1]} logged losses, not {first}"
        )
    first = as_count(first, "first")
    with np.errstate(all="ignore"):
        return curves.mean(-1) / curves[..., :first].mean(-1)


def steps_to_common_loss(*losses: ArrayLike) -> NDArray[np.float64]:
    """Return how many logged steps each method takes to reach the lowest loss that all reach.

    Each argument holds one method's curves, of shape (…, entries), and the result has shape
    (methods, …). Runs at the same index, such as those of one seed, share a target. The first
    entry counts as step 1. If a run has no finite loss, the runs that share its target give NaN.

    >>> steps_to_common_loss([9, 5, 3, 2], [4, 2, 1, 0.5]).tolist()
    [4.0, 2.0]
    """
    methods = [_curves(method) for method in losses]
    shapes = [method.shape for method in methods]
    if len(shapes) < 2 or len(set(shapes)) > 1 or not shapes[0] or not shapes[0][-1]:
        raise ValueError(f"pass two or more non-empty arrays of losses of one shape, not {shapes}")
    curves = np.stack(methods)
    curves = np.where(np.isfinite(curves), curves, np.inf)
    target = curves.min(-1).max(0)
    steps = (curves <= target[..., None]).argmax(-1) + 1
    return np.where(np.isfinite(target), steps, np.nan)


def _curves(losses: ArrayLike) -> NDArray[np.float64]:
    return as_tensor(losses, "losses").cpu().double().numpy()
