"""Random streams that come from one seed, and that no other seed shares."""

from collections.abc import Iterator
from contextlib import contextmanager
from zlib import crc32

import numpy as np
import torch

from nntheory.core.arguments import require_counts


def derive(seed: int, *labels: int | str) -> int:
    """Return the seed of the stream that `labels` name, such as one trial of an experiment.

    With `seed + trial`, two neighbouring seeds would share all their trials but one.

    >>> len({derive(seed, "network", trial) for seed in range(10) for trial in range(10)})
    100
    """
    require_counts(0, seed=seed)
    key = [crc32(label.encode()) if isinstance(label, str) else int(label) for label in labels]
    # 32 bits, because torch's CPU generator ignores the rest.
    return int(np.random.SeedSequence(int(seed), spawn_key=key).generate_state(1)[0])


def torch_generator(seed: int) -> torch.Generator:
    """Return a CPU generator, so that a seed gives the same draws whatever the model's device."""
    return torch.Generator().manual_seed(int(seed))


@contextmanager
def seeded(seed: int, device: torch.device | str = "cpu") -> Iterator[None]:
    """Seed torch's generators for the CPU and `device` inside the block, then put them back.

    This is for code that takes no generator, such as a layer's constructor or dropout.
    """
    device = torch.device(device)
    others = [] if device.type in ("cpu", "meta") else [device]
    with torch.random.fork_rng(others, device_type=device.type if others else "cuda"):
        torch.default_generator.manual_seed(int(seed))
        for other in others:
            state = torch.Generator(other).manual_seed(int(seed)).get_state()
            torch.get_device_module(other).set_rng_state(state, other)
        yield
