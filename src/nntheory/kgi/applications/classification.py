"""Classifying images with a perceptron, or with a small convolutional network."""

import copy
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from nntheory.core.arguments import require_counts
from nntheory.core.devices import resolve_device
from nntheory.data import ImageSet
from nntheory.kgi._baseline import baseline_
from nntheory.kgi._initialize import initialize_
from nntheory.kgi.applications._perceptron import linear_layers, with_relu
from nntheory.kgi.applications._task import Split, Task, batches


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
        self, images: ImageSet, *, hidden: Sequence[int], batch_size: int, device: str = "cpu"
    ) -> None:
        require_counts(2, batch_size=batch_size)
        require_counts(10, **{"the number of training images": len(images.train_labels)})
        self.device, self.batch_size = resolve_device(device), batch_size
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
        self.widths = [images.train_images[0].numel(), *hidden, classes]

    def build(self, method: str) -> nn.Module:
        layers = linear_layers(self.widths)
        if "KGI" in method:
            initialize_(layers, bounds=(0, 1), eta=-1)
        elif method == "rescaled":
            for layer in layers:
                layer.get_parameter("weight").detach().mul_(-0.6)
        return with_relu(layers, batch_norm="BatchNorm" in method, dropout=0.1)

    def losses(self, model: nn.Module) -> Iterator[Tensor]:
        pixels, labels = self.data["train"]
        for rows in batches(len(labels), self.batch_size):
            yield cross_entropy(model(pixels[rows]), labels[rows])

    def score(self, model: nn.Module, split: Split) -> dict[str, float]:
        pixels, labels = self.data[split]
        error = (model(pixels).argmax(1) != labels).double().mean()
        guessing = 1 - labels.bincount().max() / len(labels)
        return {"error": error.item(), "unlearnt": (error / guessing).item()}

    def spoiled(self) -> Self:
        """Return the task with its training labels shuffled."""
        pixels, labels = self.data["train"]
        order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))
        task = copy.copy(self)
        task.data = {**self.data, "train": (pixels, labels[order])}
        return task


class Convolutional(Classification):
    """The same task for a CNN, which is not in the paper.

    It has a 3×3 ReLU convolution of stride 2 for each entry of `channels`, and then a linear layer.
    The baseline is `baseline_`, and KGI is weight mode with bounds from 256 training images.
    """

    methods = ("baseline", "KGI")

    def __init__(
        self, images: ImageSet, *, channels: Sequence[int], batch_size: int, device: str = "cpu"
    ) -> None:
        super().__init__(images, hidden=channels, batch_size=batch_size, device=device)
        self.shape = tuple(images.train_images.shape[1:])

    def build(self, method: str) -> nn.Module:
        model = nn.Sequential(nn.Unflatten(1, self.shape))
        for before, after in pairwise([self.shape[0], *self.widths[1:-1]]):
            model.extend([nn.Conv2d(before, after, 3, stride=2), nn.ReLU()])
        example = self.data["train"][0][:256].cpu()
        features = model(example[:1]).numel()
        model.extend([nn.Flatten(), nn.Linear(features, self.widths[-1])])
        baseline_(model, generator=torch.default_generator)
        if method == "KGI":
            initialize_(model, example_input=example)
        return model
