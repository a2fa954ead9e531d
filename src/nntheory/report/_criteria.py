"""The bar that a measurement is held to."""

import math
from dataclasses import dataclass
from typing import Literal

from nntheory.report._measurement import Measurement, Number, as_number
from nntheory.report._text import format_number

Outcome = Literal["meets", "misses", "straddles"]


@dataclass(frozen=True)
class Criterion:
    """The values that pass: from `low` to `high`, without the ends if `strict`."""

    low: Number = -math.inf
    high: Number = math.inf
    strict: bool = False

    def __post_init__(self) -> None:
        if self.low > self.high:
            raise ValueError(f"no value lies between {self.low} and {self.high}")

    @property
    def is_defined(self) -> bool:
        """A bar that is computed, such as a predicted rate, can come out as NaN."""
        return not (math.isnan(self.low) or math.isnan(self.high))

    def judge(self, measured: Measurement) -> Outcome:
        """Say whether all of the measurement passes, none of it, or a part."""
        low, high = measured.ends
        if self._too_low(high) or self._too_high(low):
            return "misses"
        return "straddles" if self._too_low(low) or self._too_high(high) else "meets"

    def _too_low(self, value: Number) -> bool:
        if self.low == -math.inf:
            return False
        return value <= self.low if self.strict else value < self.low

    def _too_high(self, value: Number) -> bool:
        if self.high == math.inf:
            return False
        return value >= self.high if self.strict else value > self.high

    def describe(self, digits: int = 3) -> str:
        low, high = format_number(self.low, digits), format_number(self.high, digits)
        if self.low == self.high:
            return f"= {low}"
        if self.low == -math.inf:
            return f"{'<' if self.strict else '≤'} {high}"
        if self.high == math.inf:
            return f"{'>' if self.strict else '≥'} {low}"
        return f"{low} to {high}"


def at_most(bar: Number) -> Criterion:
    """Pass a value ≤ `bar`."""
    return Criterion(high=as_number(bar))


def at_least(bar: Number) -> Criterion:
    """Pass a value ≥ `bar`."""
    return Criterion(low=as_number(bar))


def below(bar: Number) -> Criterion:
    """Pass a value < `bar`."""
    return Criterion(high=as_number(bar), strict=True)


def above(bar: Number) -> Criterion:
    """Pass a value > `bar`."""
    return Criterion(low=as_number(bar), strict=True)


def between(low: Number, high: Number) -> Criterion:
    """Pass a value from `low` to `high`, both included."""
    return Criterion(as_number(low), as_number(high))


def equals(value: Number) -> Criterion:
    """Pass exactly `value`. This is for integers and rationals."""
    return between(value, value)
