"""Timing and reporting shared by the benchmarks."""

import math
import time


def seconds(function, repeats=3):
    """Return the least processor time of several calls; other load barely changes it."""
    best = math.inf
    for _ in range(repeats):
        start = time.process_time()
        function()
        best = min(best, time.process_time() - start)
    return best


def show(name, value, unit="×", *, at_least=None, at_most=None):
    """Print one figure, and whether it meets its target."""
    target = ""
    if at_least is not None:
        target = f"target ≥ {at_least:g}: {'met' if value >= at_least else 'MISSED'}"
    if at_most is not None:
        target = f"target ≤ {at_most:g}: {'met' if value <= at_most else 'MISSED'}"
    print(f"{name:<72}{value:>9.4g} {unit:<4}{target}", flush=True)
