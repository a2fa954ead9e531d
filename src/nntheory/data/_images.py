"""What the image sets share: the result and the shuffle."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import torch

Labelled = tuple[np.ndarray, np.ndarray]  # images N×C×H×W, and their N labels


@dataclass(frozen=True)
class ImageSet:
    """Images (uint8, N×C×H×W) and their labels (int64, N), for training and held out.

    `description` says which images these are and how they were split, in words that can follow
    "we use".
    """

    train_images: torch.Tensor
    train_labels: torch.Tensor
    test_images: torch.Tensor
    test_labels: torch.Tensor
    description: str


def shuffled(train: Labelled, test: Labelled, description: str, seed: int) -> ImageSet:
    """Shuffle both parts, so that the first n images of either are a fair sample of it."""
    import torch

    random = np.random.default_rng(seed)
    tensors = []
    for images, labels in (train, test):
        order = random.permutation(len(labels))
        tensors += [torch.from_numpy(images[order]), torch.from_numpy(labels[order]).long()]
    return ImageSet(tensors[0], tensors[1], tensors[2], tensors[3], description)


def existing_folder(folder: str | os.PathLike[str]) -> Path:
    path = Path(folder).expanduser()
    if not path.is_dir():
        raise ValueError(f"there is no folder {folder}; a relative path starts in {Path.cwd()}")
    return path
