"""How fast the copies of a split unit move apart."""

from typing import Any

import numpy as np
import torch
from torch import nn

from nntheory.core.arrays import as_tensor
from nntheory.core.copies import require_model
from nntheory.embedding.twins._layout import ARCHITECTURES, layout_of


@torch.no_grad()
def growth_rates(model: nn.Module, x: Any, y: Any) -> np.ndarray:
    """Return, for each hidden unit, the rate at which its copies would part if it were split.

    The rate is per unit of time (learning rate × steps) under the mean exponential loss. It is the
    largest singular value of G_j = mean_k[y_k exp(−q_k) diag(σ′(P_k w_j)) P_k], where the rows of
    P_k are the patches of sample k, and it does not depend on the split's coefficients. The model
    has two layers, dense or convolutional, and no biases.

    With one sample x, a zero output weight and an active unit, the rate is ‖x‖:

    >>> model = nn.Sequential(nn.Linear(2, 1, bias=False), nn.ReLU(), nn.Linear(1, 1, bias=False))
    >>> _ = nn.init.ones_(model[0].weight), nn.init.zeros_(model[2].weight)
    >>> growth_rates(model, torch.tensor([[3.0, 4.0]]), torch.ones(1)).round(4).tolist()
    [5.0]
    """
    require_model(model)
    x, y = as_tensor(x, "x", finite=True), as_tensor(y, "y", finite=True)
    layout = layout_of(model, x)
    if layout is None:
        raise ValueError(f"growth rates need {ARCHITECTURES}, and an x that fits it")
    if y.shape not in ((len(x),), (len(x), 1)):
        raise ValueError(f"y must hold one label for each of {len(x)} samples, not {list(y.shape)}")
    filters = next(model.parameters()).flatten(1)
    x, y = x.to(filters), y.to(filters).flatten()
    patches = x.flatten(1)[:, layout.taps.to(x.device)]
    pull = y * torch.exp(-y * model(x).flatten()) / len(x)
    active = (patches @ filters.T > 0).to(x)
    slopes = layout.slope + (1 - layout.slope) * active
    matrices = torch.einsum("kopj,kopf->jof", slopes, pull.view(-1, 1, 1, 1) * patches)
    if not matrices.isfinite().all():
        return np.full(len(filters), np.nan)
    return torch.linalg.matrix_norm(matrices / patches.shape[2], 2).cpu().numpy()
