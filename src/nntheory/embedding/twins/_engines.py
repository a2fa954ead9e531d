"""Two ways to step a pair of networks: autograd for any model, a compiled kernel for two layers."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector

from nntheory.embedding.twins._job import Job, take
from nntheory.embedding.twins._layout import ARCHITECTURES, layout_of
from nntheory.embedding.twins._losses import Loss, exponential_loss, log_exponential_loss


class Autograd:
    """Steps any model, on its own device and in its own dtype."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.theta: dict[str, Tensor] = dict(job.narrow.named_parameters())
        self.eta: dict[str, Tensor] = dict(job.wide.named_parameters())

    @torch.no_grad()
    def gap(self) -> Tensor:
        """Return ‖η − Tθ‖ as a tensor, so that an accelerator need not stop for it."""
        image = self.job.embed(self.theta)
        return torch.stack([(p - image[name]).norm() for name, p in self.eta.items()]).norm()

    def advance(self, narrow_rows: np.ndarray, wide_rows: np.ndarray) -> float:
        """Take a step for each row of sample indices, and return the largest gap after one."""
        job, gaps, device = self.job, [], self.job.y.device
        others, kind = ([], "cuda") if device.type == "cpu" else ([device], device.type)
        for narrow_batch, wide_batch in zip(narrow_rows, wide_rows, strict=True):
            with torch.random.fork_rng(others, device_type=kind):  # both see the same dropout
                self._descend(job.narrow, job.losses[0], self.theta, narrow_batch)
            self._descend(job.wide, job.losses[1], self.eta, wide_batch)
            gaps.append(self.gap())
        return torch.stack(gaps).max().item()

    def _descend(
        self, model: nn.Module, loss: Loss, parameters: dict[str, Tensor], batch: np.ndarray
    ) -> None:
        job, x, y = self.job, self.job.x, self.job.y
        if batch.size:
            chosen = torch.from_numpy(batch[batch >= 0]).to(y.device)
            x, y = take(x, chosen, len(y)), y[chosen]
        trained = [p for p in parameters.values() if p.requires_grad]
        with torch.enable_grad():
            gradients = torch.autograd.grad(loss(x.feed(model), y), trained, allow_unused=True)
        with torch.no_grad():
            rate = job.learning_rate
            if job.normalise:
                rate /= 1 + sum(p.square().sum().item() for p in parameters.values())
            for parameter, gradient in zip(trained, gradients, strict=True):
                if gradient is not None:
                    parameter.sub_(gradient, alpha=rate)


class Compiled:
    """Steps a job that has no `obstacle`, through `_kernels.advance`."""

    def __init__(self, job: Job) -> None:
        from nntheory.embedding.twins import _kernels  # numba is slow to import

        self.kernel = _kernels.advance
        (x,) = job.x.args
        layout = layout_of(job.narrow, x)
        assert layout is not None
        self.models = job.narrow, job.wide
        self.vectors = _flat(job.narrow), _flat(job.wide)
        outputs, window, fan_in = layout.taps.shape
        self.taps, self.shape = _kernels.pad_taps(layout.taps.numpy()), (outputs, window, fan_in)
        logarithmic = job.losses[0] is log_exponential_loss
        self.rule = layout.slope, float(job.learning_rate), logarithmic, bool(job.normalise)
        self.x = _aligned(x[0].numel(), len(x))
        self.x[:] = x.detach().flatten(1).T.numpy()
        self.y = _aligned(len(job.y))
        self.y[:] = job.y.detach().flatten().numpy()

        # Each entry of Tθ is a multiple of one entry of θ. Two probes say which, and how much.
        named = dict(job.narrow.named_parameters())
        ones = {name: torch.ones_like(p) for name, p in named.items()}
        numbers = torch.arange(self.vectors[0].size, dtype=torch.float64)
        pieces = numbers.split([p.numel() for p in named.values()])
        indices = {n: piece.view(named[n].shape) for n, piece in zip(named, pieces, strict=True)}
        self.scale = parameters_to_vector(job.embed(ones).values()).numpy()
        self.source = parameters_to_vector(job.embed(indices, power=0).values()).long().numpy()

    @staticmethod
    def obstacle(job: Job) -> str | None:
        """Say what the compiled kernel needs and the job lacks, if anything."""
        if job.x.kwargs or [type(argument) for argument in job.x.args] != [Tensor]:
            return "one tensor as its input"
        (x,) = job.x.args
        parameters = [*job.narrow.parameters(), *job.wide.parameters()]
        if any(t.dtype != torch.float64 or t.device.type != "cpu" for t in [*parameters, x]):
            return "float64 on the CPU"
        if not all(p.requires_grad for p in parameters):
            return "every parameter to be trained"
        if job.losses[0] not in (exponential_loss, log_exponential_loss):
            return "the exponential loss or its logarithm"
        narrow, wide = layout_of(job.narrow, x), layout_of(job.wide, x)
        if narrow is None or wide is None:
            return ARCHITECTURES
        if narrow.slope != wide.slope or not torch.equal(narrow.taps, wide.taps):
            return "two networks that differ only in width"
        return None

    def advance(self, narrow_rows: np.ndarray, wide_rows: np.ndarray) -> float:
        """Take a step for each row of sample indices, and return the largest gap after one."""
        outputs, window, fan_in = self.shape
        units = max(vector.size for vector in self.vectors) // (fan_in + outputs)
        rows = narrow_rows, wide_rows
        batch = max(row.shape[1] or len(self.y) for row in rows)
        cells = _aligned(units * outputs * window + 1, batch)
        problem = self.x, self.y, self.taps, self.shape, self.rule
        gap = self.kernel(self.vectors, rows, self.source, self.scale, *problem, cells)
        for model, vector in zip(self.models, self.vectors, strict=True):
            nn.utils.vector_to_parameters(torch.tensor(vector), model.parameters())
        return gap


def _flat(model: nn.Module) -> np.ndarray:
    return np.concatenate([p.detach().numpy().ravel() for p in model.parameters()])


def _aligned(*shape: int) -> np.ndarray:
    """Return an empty array that starts on a cache line, which saves a third of the time."""
    size = math.prod(shape)
    spare = np.empty(size + 8)
    start = -spare.ctypes.data % 64 // 8
    return spare[start : start + size].reshape(shape)
