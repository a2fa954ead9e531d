"""Which samples each step sees."""

from dataclasses import dataclass

import numpy as np

from nntheory.core.arguments import as_count, as_seed


@dataclass(frozen=True)
class Batches:
    """Mini-batches of `size` samples, drawn without replacement in each epoch.

    An epoch's last batch may be short. With `reshuffle=False` every epoch reuses one shuffle.

    >>> (Batches(2, seed=0).rows(samples=3, start=0, stop=4) >= 0).sum(1).tolist()
    [2, 1, 2, 1]
    """

    size: int
    seed: int = 0
    reshuffle: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", as_count(self.size, "size"))
        object.__setattr__(self, "seed", as_seed(self.seed))

    def per_epoch(self, samples: int) -> int:
        """Return the number of steps in one pass over `samples` samples."""
        return -(-samples // self.size)

    def rows(self, samples: int, start: int, stop: int) -> np.ndarray:
        """Return the sample indices of steps `start` to `stop` − 1, a row each, padded with −1."""
        per_epoch = self.per_epoch(samples)
        epochs, within = np.divmod(np.arange(start, stop), per_epoch)
        shuffles, which = np.unique(epochs * self.reshuffle, return_inverse=True)
        orders = np.full((len(shuffles), per_epoch * min(self.size, samples)), -1, dtype=np.int64)
        for order, shuffle in zip(orders, shuffles, strict=True):
            order[:samples] = np.random.default_rng([self.seed, shuffle]).permutation(samples)
        return orders.reshape(len(shuffles), per_epoch, -1)[which, within]
