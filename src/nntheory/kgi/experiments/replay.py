"""The authors' fitting runs, repeated from their own starting weights."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nntheory.kgi._published import published_network
from nntheory.kgi._training import train_many
from nntheory.kgi.experiments.shared.problems import curve, surface

LOG_EVERY = 20


@dataclass(frozen=True)
class Setting:
    task: str
    activation: str
    width: int
    hidden: int


def logged_losses(
    setting: Setting, gather: bool, seeds: tuple[int, ...], steps: int
) -> NDArray[np.float32]:
    problem = curve() if setting.task == "curve" else surface()
    shape = problem.x.shape[1], setting.width, setting.hidden, setting.activation
    models = [published_network(*shape, seed=seed, gather=gather) for seed in seeds]
    losses = train_many(models, problem.x, problem.y, steps=steps).losses
    return losses[:, LOG_EVERY - 1 :: LOG_EVERY].numpy().copy()
