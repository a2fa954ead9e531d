"""Classifying images, for the chapters on classification and on normalisation."""

import copy
from collections.abc import Iterator, Sequence
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from nntheory.core.arguments import as_count, require_counts
from nntheory.core.devices import resolve_device
from nntheory.core.networks import mlp
from nntheory.core.seeds import derive, torch_generator
from nntheory.data import ImageSet
from nntheory.kgi import initialize_
from nntheory.kgi.experiments.shared.tasks import Split, Task, full_batches

_SCORED = 10_000  # training images


class Classification(Task):
    """A ReLU perceptron with dropout 0.1 on pixels in [0, 1]; the error is the share misclassified.

    The baseline is PyTorch's default initialisation, and KGI is weight mode with bounds [0, 1] and
    η = −1, as in the paper's CIFAR-10 experiment; with BatchNorm too, it acts on the linear layers.
    That multiplies the weights by −0.6 in all directions but one, and "rescaled" does so in all.
    A tenth of the training images is set aside for validation. "unlearnt" is the error over that
    of always naming the commonest class.
    """

    methods: tuple[str, ...] = ("baseline", "KGI", "rescaled", "BatchNorm", "BatchNorm + KGI")

    def __init__(
        self,
        images: ImageSet,
        *,
        hidden: Sequence[int],
        batch_size: int,
        device: str = "cpu",
        seed: int = 0,
    ) -> None:
        batch_size = as_count(batch_size, "batch_size", 2)
        require_counts(10, **{"the number of training images": len(images.train_labels)})
        self.device, self.batch_size = resolve_device(device), batch_size
        self.seed, self.images = seed, images
        kept = len(images.train_labels) - len(images.train_labels) // 10
        parts: dict[Split, tuple[Tensor, Tensor]] = {
            "train": (images.train_images[:kept], images.train_labels[:kept]),
            "validation": (images.train_images[kept:], images.train_labels[kept:]),
            "test": (images.test_images, images.test_labels),
        }
        self.data = {
            split: (pixels.flatten(1).to(self.device) / 255, labels.to(self.device))
            for split, (pixels, labels) in parts.items()
        }
        classes = 1 + max(int(labels.max()) for _, labels in parts.values())
        hidden = [as_count(width, "each of hidden") for width in hidden]
        self.widths = [images.train_images[0].numel(), *hidden, classes]

    def build(self, method: str) -> nn.Module:
        """Return the perceptron, initialised by `method`."""
        norm = "batch" if "BatchNorm" in method else None
        model = mlp(self.widths, seed=None, dtype=torch.float32, norm=norm, dropout=0.1)
        if "KGI" in method:
            initialize_(model, bounds=(0, 1), eta=-1, through_norm=False)
        elif method == "rescaled":
            for layer in model:
                if isinstance(layer, nn.Linear):
                    layer.weight.detach().mul_(-0.6)
        return model

    def losses(self, model: nn.Module) -> Iterator[Tensor]:
        """Yield the cross-entropy of each batch."""
        pixels, labels = self.data["train"]
        for rows in full_batches(len(labels), self.batch_size):
            yield cross_entropy(model(pixels[rows]), labels[rows])

    def score(self, model: nn.Module, split: Split) -> dict[str, float]:
        """Return the share of the split's images that are misclassified.

        Of the training images, only the first 10,000 are scored.
        """
        pixels, labels = (
            part[: _SCORED if split == "train" else None] for part in self.data[split]
        )
        wrong = (model(pixels).argmax(1) != labels).sum()
        guessing = len(labels) - labels.bincount().max()
        return {"error": wrong.item() / len(labels), "unlearnt": (wrong / guessing).item()}

    def spoiled(self) -> Self:
        """Return the task with its training labels shuffled."""
        pixels, labels = self.data["train"]
        order = torch.randperm(len(labels), generator=torch_generator(derive(self.seed, "labels")))
        task = copy.copy(self)
        task.data = {**self.data, "train": (pixels, labels[order])}
        return task
