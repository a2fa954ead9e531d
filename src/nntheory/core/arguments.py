"""Checks on arguments that several papers' functions share."""

import math
from numbers import Integral, Real
from typing import Any


def as_count(value: Any, name: str, at_least: int = 1, at_most: int | None = None) -> int:
    """Return a whole number from `at_least` to `at_most` as an `int`, however it was written.

    >>> as_count(1e3, "steps")
    1000
    >>> as_count(2.5, "steps")
    Traceback (most recent call last):
    ValueError: steps must be a whole number of at least 1, not 2.5
    """
    number = value.item() if getattr(value, "ndim", None) == 0 else value
    if isinstance(number, Real) and not isinstance(number, Integral) and number % 1 == 0:
        number = int(float(number))
    require_counts(at_least, **{name: number})
    if at_most is not None and number > at_most:
        raise ValueError(f"{name} must be a whole number from {at_least} to {at_most}, not {value}")
    return int(number)


def as_seed(seed: Any) -> int:
    """Return a seed as an `int` that every generator takes. Negative ones wrap, as in torch.

    >>> as_seed(1e3), as_seed(-1) == 2**64 - 1
    (1000, True)
    """
    try:
        number = as_count(seed, "seed", -(2**63))
    except ValueError:
        raise ValueError(f"seed must be a whole number, not {seed!r}") from None
    return number + 2**64 if number < 0 else number


def require_numbers(**values: Any) -> None:
    """Raise `ValueError` unless each named value is one real number, so that it can be compared.

    >>> require_numbers(tolerance="1e-3")
    Traceback (most recent call last):
    ValueError: tolerance must be a number, not '1e-3'
    """
    for name, value in values.items():
        single = hasattr(value, "item") and math.prod(value.shape) == 1
        if not isinstance(value.item() if single else value, Real):
            raise ValueError(f"{name} must be a number, not {value!r}")


def require_counts(at_least: int = 1, **values: object) -> None:
    """Raise `ValueError` unless each named value is an integer of at least `at_least`.

    This converts nothing, so it refuses 1e3. A count that a user types goes through `as_count`.

    >>> require_counts(width=3, depth=0)
    Traceback (most recent call last):
    ValueError: depth must be a whole number of at least 1, not 0
    """
    for name, value in values.items():
        if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < at_least:
            raise ValueError(f"{name} must be a whole number of at least {at_least}, not {value!r}")
