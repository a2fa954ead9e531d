"""Choosing where tensors live."""

import torch


def resolve_device(name: str | torch.device, *, float64: bool = False) -> torch.device:
    """Return the device called `name`, or raise `ValueError` if this machine lacks it.

    Work that needs `float64` on the device says so, and is refused Apple's `mps`, which has none.

    >>> resolve_device("cpu")
    device(type='cpu')
    """
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        raise ValueError(f"{name!r} is not a device; write cpu, cuda, cuda:1 or the like") from None
    if device.type == "cpu":
        return device
    if float64 and device.type == "mps":
        raise ValueError("this needs float64, which the device 'mps' lacks; use cpu")
    # Asked on a machine that has none, torch 2.6 raises.
    accelerator = torch.accelerator.is_available() and torch.accelerator.current_accelerator()
    count = torch.accelerator.device_count() if accelerator else 0
    if not accelerator or accelerator.type != device.type or (device.index or 0) >= count:
        raise ValueError(
            f"device {str(name)!r} is absent: torch {torch.__version__} finds no such device "
            "on this machine; use cpu"
        )
    return device
