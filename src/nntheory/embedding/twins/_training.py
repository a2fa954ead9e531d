"""Training a narrow network and its wide twin side by side."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from nntheory.core.batches import Batches
from nntheory.core.networks import evaluating, seeded
from nntheory.embedding._map import SplitMap, rebuild
from nntheory.embedding.twins._engines import Autograd, Compiled, Job
from nntheory.embedding.twins._losses import Loss, exponential_loss, log_exponential_loss

_STEPS_AT_ONCE = 1024  # bounds the wait after Ctrl-C
_INDICES_AT_ONCE = 2**20  # bounds the memory that batches take
_SAMPLES_AT_ONCE = 256
_LARGE_DENSE_LAYER = 10_000  # weights; beyond this, torch's matrix product beats the kernel


@dataclass(frozen=True, eq=False)
class TwinRun:
    """Two trained networks, and records taken at `steps`, the first at step 0.

    `gaps[r]` is the largest ‖η − Tθ‖ over every step since the previous record, so that no step
    goes unmeasured. The losses are on all the data. The paths, if kept, are records × parameters.
    `engine` is "compiled" or "autograd".
    """

    narrow: nn.Module
    wide: nn.Module
    steps: np.ndarray
    gaps: np.ndarray
    narrow_losses: np.ndarray
    wide_losses: np.ndarray
    narrow_path: np.ndarray
    wide_path: np.ndarray
    engine: str

    @property
    def gap(self) -> float:
        """The largest ‖η − Tθ‖ over all steps; not finite if training overflowed."""
        return float(self.gaps.max())


def train_twins(
    narrow: nn.Module,
    embed: SplitMap,
    x: Tensor,
    y: Tensor,
    *,
    steps: int,
    learning_rate: float,
    loss: Loss = exponential_loss,
    batches: Batches | None = None,
    wide: nn.Module | None = None,
    wide_batches: Batches | None = None,
    normalise: bool = False,
    records: int = 100,
    spacing: Literal["linear", "log"] = "linear",
    keep_paths: bool = False,
    engine: Literal["auto", "autograd", "compiled"] = "auto",
    seed: int = 0,
) -> TwinRun:
    """Train copies of `narrow` (θ) and of its wide twin (η), and measure ‖η − Tθ‖ at every step.

    Each network takes plain gradient steps on `loss(model(x), y)`, from its own gradient: T, which
    is `embed`, only sets η's start and measures the gap. The data move to the model's device.
    Memory does not grow with `steps`.

    - `batches` gives mini-batches; without it every step sees all the data.
    - `wide` and `wide_batches` give the twin another start than Tθ, or other batches.
    - `normalise` divides each step by 1 + ‖θ‖². With `log_exponential_loss` and two layers, this
      keeps the steps stable while ‖θ‖² grows in proportion to their number.
    - `records` and `spacing` say when to note the losses, and with `keep_paths` the parameters.
    - `engine="auto"` compiles bias-free two-layer ReLU networks (convolutional, or dense and small;
      float64, on the CPU, with either exponential loss), and sends the rest through autograd.
    - `seed` is for the models' own random draws on the CPU, such as dropout's. Both networks start
      each step from the same random state.

    >>> from nntheory.core.networks import mlp
    >>> narrow = mlp([2, 3, 3, 1], seed=0)
    >>> x, y = torch.eye(2, dtype=torch.float64), torch.tensor([1.0, -1.0])
    >>> embed = SplitMap.between(narrow, "0", "2", [0.6, 0.8])
    >>> train_twins(narrow, embed, x, y, steps=20, learning_rate=0.1).gap < 1e-14
    True
    """
    if not 0 < learning_rate < math.inf:
        raise ValueError(f"learning_rate must be positive and finite, not {learning_rate}")
    if not isinstance(embed, SplitMap):
        raise ValueError("embed must be a SplitMap, such as the `map` of what `split` returns")
    if not all(isinstance(order, Batches | None) for order in (batches, wide_batches)):
        raise ValueError("give mini-batches as Batches(size), or None for all the data")
    marks = _record_steps(steps, records, spacing)
    x, y = _prepare_data(narrow, x, y, loss)
    job = Job(
        rebuild(narrow, {}),
        _twin(narrow, embed, wide),
        embed,
        x,
        y,
        loss,
        learning_rate,
        normalise,
    )
    stepper = _choose_engine(job, engine)
    models, orders = (job.narrow, job.wide), (batches, wide_batches or batches)
    largest = max(min(order.size, len(x)) if order else 1 for order in orders)
    stride = min(_STEPS_AT_ONCE, _INDICES_AT_ONCE // largest + 1)

    gaps, losses = np.zeros(len(marks)), np.empty((2, len(marks)))
    gaps[0] = Autograd(job).gap().item()
    sizes = [sum(p.numel() for p in model.parameters()) for model in models]
    paths = [np.empty((len(marks) * keep_paths, size)) for size in sizes]
    with seeded(seed):
        for record, mark in enumerate(marks):
            for start in range(marks[max(record - 1, 0)], mark, stride):
                stop = min(start + stride, mark)
                rows = [_rows(order, len(x), start, stop) for order in orders]
                gaps[record] = np.maximum(gaps[record], stepper.advance(*rows))
            for twin, model in enumerate(models):
                losses[twin, record] = loss(predict(model, x), y).item()
                if keep_paths:
                    flat = torch.cat([p.detach().flatten() for p in model.parameters()])
                    paths[twin][record] = flat.cpu().double().numpy()
    name = "compiled" if isinstance(stepper, Compiled) else "autograd"
    return TwinRun(
        job.narrow, job.wide, marks, gaps, losses[0], losses[1], paths[0], paths[1], name
    )


@torch.no_grad()
def predict(model: nn.Module, x: Tensor) -> Tensor:
    """Return the model's outputs in evaluation mode, a few samples at a time to save memory."""
    # Even parts: a model that ends in squeeze() would drop the axis of a last, single sample.
    parts = x.tensor_split(math.ceil(len(x) / _SAMPLES_AT_ONCE))
    with evaluating(model):
        return torch.cat([torch.atleast_1d(model(part)) for part in parts])


def _record_steps(steps: int, records: int, spacing: str) -> np.ndarray:
    if steps < 1 or records < 1 or steps % 1 or records % 1:
        raise ValueError(f"steps and records must be whole numbers ≥ 1, not {steps} and {records}")
    if spacing not in ("linear", "log"):
        raise ValueError(f"spacing must be 'linear' or 'log', not {spacing!r}")
    if spacing == "log":
        marks = np.geomspace(steps, 1, int(records))
    else:
        marks = np.linspace(steps, 0, int(records) + 1)
    return np.union1d([0], marks.round().astype(np.int64))


def _prepare_data(model: nn.Module, x: Tensor, y: Tensor, loss: Loss) -> tuple[Tensor, Tensor]:
    trained = next((p for p in model.parameters() if p.requires_grad), None)
    if trained is None:
        raise ValueError("the model has nothing to train; unfreeze a parameter")
    x, y = torch.as_tensor(x), torch.as_tensor(y)
    if len(x) != len(y) or not len(x):
        raise ValueError(f"x and y need the same, positive length, not {len(x)} and {len(y)}")
    if not (x.isfinite().all() and y.isfinite().all()):
        raise ValueError("the data hold NaN or infinity; remove or fill in those samples")
    exponential = loss in (exponential_loss, log_exponential_loss)
    if exponential and (y.numel() != len(y) or not (y.abs() == 1).all()):
        raise ValueError(
            "the exponential loss needs one label a sample, each −1 or +1; "
            "recode them (2 * y - 1 for 0 and 1) or pass another `loss`"
        )
    # Integers are class indices or tokens, and keep their type.
    x, y = (t.to(trained) if t.is_floating_point() else t.to(trained.device) for t in (x, y))
    return x, y


def _twin(narrow: nn.Module, embed: SplitMap, wide: nn.Module | None) -> nn.Module:
    image = embed.widen(narrow)
    if wide is None:
        return image
    expected, given = (
        {name: (tuple(p.shape), p.dtype, p.device) for name, p in model.named_parameters()}
        for model in (image, wide)
    )
    if given != expected:
        raise ValueError(f"`wide` must have the parameters of Tθ, {expected}, not {given}")
    return rebuild(wide, {})


def _choose_engine(job: Job, engine: str) -> Autograd | Compiled:
    if engine not in ("auto", "autograd", "compiled"):
        raise ValueError(f"engine must be 'auto', 'autograd' or 'compiled', not {engine!r}")
    obstacle = Compiled.obstacle(job)
    if engine == "compiled" and obstacle:
        raise ValueError(f"the compiled engine needs {obstacle}; use engine='autograd'")
    if obstacle or engine == "autograd":
        return Autograd(job)
    large = job.x.ndim == 2 and next(job.wide.parameters()).numel() > _LARGE_DENSE_LAYER
    return Autograd(job) if large and engine == "auto" else Compiled(job)


def _rows(batches: Batches | None, samples: int, start: int, stop: int) -> np.ndarray:
    if batches is None:
        return np.empty((stop - start, 0), dtype=np.int64)
    return batches.rows(samples, start, stop)
