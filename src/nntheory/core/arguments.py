"""Checks on arguments that several papers' functions share."""

from numbers import Integral


def require_counts(at_least: int = 1, **values: object) -> None:
    """Raise `ValueError` unless each named value is a whole number of at least `at_least`.

    >>> require_counts(width=3, depth=0)
    Traceback (most recent call last):
    ValueError: depth must be a whole number of at least 1, not 0
    """
    for name, value in values.items():
        if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < at_least:
            raise ValueError(f"{name} must be a whole number of at least {at_least}, not {value!r}")
