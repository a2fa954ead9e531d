"""A user's models, data and loss, made ready to be trained as twins."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from nntheory.core.arrays import as_tensor
from nntheory.core.copies import Copier, copy_model, require_model
from nntheory.core.inputs import Inputs, read_inputs
from nntheory.core.models import eagerly
from nntheory.core.networks import evaluating
from nntheory.embedding._map import SplitMap
from nntheory.embedding.twins._losses import Loss, exponential_loss, log_exponential_loss

_SAMPLES_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class Job:
    """The two models, which an engine trains in place, and the rule that both follow.

    Each model has its own copy of the loss, which may read that model's weights.
    """

    narrow: nn.Module
    wide: nn.Module
    embed: SplitMap
    x: Inputs
    y: Tensor
    losses: tuple[Loss, Loss]
    learning_rate: float
    normalise: bool


def prepare(
    narrow: nn.Module,
    wide: nn.Module | None,
    embed: SplitMap,
    data: tuple[Any, Any],
    loss: Loss,
    learning_rate: float,
    normalise: bool,
) -> Job:
    """Return a job that shares nothing with the models and the data that were given."""
    require_model(narrow, "narrow")
    if not callable(loss):
        raise ValueError(f"loss must be a function of the outputs and y, not {loss!r}")
    copier = Copier(narrow, (loss,))
    model, (own_loss,) = copier.model, copier.companions
    x, y = _read_data(model, *data, loss)
    twin, twin_loss = (
        (embed.widen(model), loss) if own_loss is loss else _widen(embed, model, own_loss)
    )
    if wide is not None:
        require_model(wide, "wide")
        _require_shapes(wide, twin)
        _require_plain_loss(loss, predict(model, x, len(y)), y, narrow, wide)
        twin = copy_model(wide)
    return Job(model, twin, embed, x, y, (own_loss, twin_loss), learning_rate, normalise)


def take(x: Inputs, rows: Tensor | slice, samples: int) -> Inputs:
    """Return some rows of each argument that has a row for each sample."""
    return x.map(lambda tensor: tensor[rows] if tensor.shape[:1] == (samples,) else tensor)


def predict(model: nn.Module, x: Inputs, samples: int) -> Tensor:
    """Return the model's outputs in evaluation mode, a few samples at a time to save memory."""
    # Even parts: a model that ends in squeeze() would drop the axis of a last, single sample.
    count = math.ceil(samples / _SAMPLES_AT_ONCE)
    parts = [slice(k * samples // count, (k + 1) * samples // count) for k in range(count)]
    with evaluating(model), eagerly():
        outputs = (take(x, rows, samples).feed(model).detach() for rows in parts)
        return torch.cat([torch.atleast_1d(output) for output in outputs])


def _read_data(model: nn.Module, given: Any, labels: Any, loss: Loss) -> tuple[Inputs, Tensor]:
    trained = next((p for p in model.parameters() if p.requires_grad), None)
    if trained is None:
        raise ValueError("the model has nothing to train; unfreeze a parameter")
    y = as_tensor(labels, "y", finite=True)
    if not y.ndim or not len(y):
        raise ValueError(f"y needs a row for each sample, not the shape {tuple(y.shape)}")
    exponential = loss in (exponential_loss, log_exponential_loss)
    if exponential and (y.numel() != len(y) or not (y.abs() == 1).all()):
        raise ValueError(
            "the exponential loss needs one label a sample, each −1 or +1; "
            "recode them (2 * y - 1 for 0 and 1) or pass another `loss`"
        )
    x = read_inputs(given, "x", model, partial(predict, model, samples=len(y)))
    per_sample = [tensor for tensor in x.tensors if tensor.shape[:1] == (len(y),)]
    if not per_sample:
        shapes = " and ".join(str(tuple(tensor.shape)) for tensor in x.tensors)
        raise ValueError(f"x needs one row for each of the {len(y)} in y, not the shape {shapes}")
    as_tensor(per_sample[0], "x", finite=True)  # a later argument may be a mask of −∞
    # Integers are class indices, and keep their type.
    return x, y.to(trained) if y.is_floating_point() else y.to(trained.device)


def _widen(embed: SplitMap, model: nn.Module, loss: Loss) -> tuple[nn.Module, Loss]:
    """Return the wide model and its loss, which is copied with it by riding on its last layer."""
    *_, last = model.modules()
    vars(last)["_twin_loss"] = loss
    twin = embed.widen(model)
    del vars(last)["_twin_loss"]
    *_, last = twin.modules()
    return twin, vars(last).pop("_twin_loss")


def _require_shapes(wide: nn.Module, image: nn.Module) -> None:
    expected, given = (
        {name: (tuple(p.shape), p.dtype, p.device) for name, p in model.named_parameters()}
        for model in (image, wide)
    )
    if given != expected:
        raise ValueError(f"`wide` must have the parameters of Tθ, {expected}, not {given}")


def _require_plain_loss(loss: Loss, outputs: Tensor, y: Tensor, *models: nn.Module) -> None:
    """With two models given, a loss that mentions one of them cannot be pointed at the other."""
    weights = [p for model in models for p in model.parameters() if p.requires_grad]
    with eagerly():
        value = loss(outputs, y)
    found = torch.autograd.grad(value, weights, allow_unused=True) if value.requires_grad else ()
    if any(gradient is not None for gradient in found):
        raise ValueError(
            "the loss reads a model's weights, so it cannot serve a separate `wide` too; "
            "leave `wide` out, or use a loss of the outputs alone"
        )
