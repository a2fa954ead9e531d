"""KGI in a small convolutional classifier."""

import torch
from torch import nn

from nntheory import kgi
from nntheory.core.devices import resolve_device
from nntheory.core.networks import seeded
from nntheory.data import ImageSet

_BATCH = 64


def convolutional_errors(
    images: ImageSet,
    mode: str | None,
    *,
    steps: int,
    seed: int,
    channels: int = 8,
    learning_rate: float = 3e-3,
    device: str = "cpu",
) -> tuple[float, float]:
    """Train a CNN by Adam, and return the shares of training and test images that it gets wrong.

    It has two 3×3 ReLU convolutions of stride 2, with `channels` and twice as many channels, and a
    linear layer. It starts from the paper's baseline, followed by KGI in `mode` (unless that is
    None) with bounds from the data. One seed gives every mode the same start and the same batches.
    """
    where = resolve_device(device)
    x, labels = images.train_images.to(where), images.train_labels.to(where)
    with seeded(seed):
        model = nn.Sequential(
            nn.Conv2d(x.shape[1], channels, 3, stride=2),
            nn.ReLU(),
            nn.Conv2d(channels, 2 * channels, 3, stride=2),
            nn.ReLU(),
            nn.Flatten(),
        )
        features = model(torch.zeros(1, *x.shape[1:])).shape[1]
        model.append(nn.Linear(features, int(labels.max()) + 1)).to(where)
    generator = torch.Generator().manual_seed(seed)
    batches = torch.randint(len(x), (steps, _BATCH), generator=generator).to(where)
    kgi.baseline_(model, generator=generator)
    if mode is not None:
        kgi.initialize_(model, example_input=x[:256] / 255, mode=mode, generator=generator)

    optimizer = torch.optim.Adam(model.parameters(), learning_rate, fused=True)
    for batch in batches:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x[batch] / 255), labels[batch]).backward()
        optimizer.step()

    @torch.no_grad()
    def error(inputs: torch.Tensor, truth: torch.Tensor) -> float:
        guesses = torch.cat([model(part.to(where) / 255).argmax(1) for part in inputs.split(256)])
        return (guesses.cpu() != truth).double().mean().item()

    return error(x, images.train_labels), error(images.test_images, images.test_labels)
