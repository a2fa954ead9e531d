"""Figures that set several methods' training runs side by side."""

from collections.abc import Collection, Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from nntheory.core.statistics import ratio_interval
from nntheory.report._figures import COLORS


def plot_runs(
    steps: ArrayLike,
    losses: Mapping[str, ArrayLike],
    scores: Mapping[str, ArrayLike],
    *,
    loss: str,
    score: str,
    control: str | None = None,
    log: bool = True,
) -> Figure:
    """Draw each method's median loss curve, beside a dot for the score of each of its runs.

    `losses[method]` is runs × steps, and `scores[method]` has a number for each run. `loss` and
    `score` label the axes, and the method named `control` is grey. Pass the result to `figure`.
    """
    from matplotlib import pyplot

    fig, (curves, dots) = pyplot.subplots(1, 2, figsize=(7.6, 3.2), width_ratios=[5, 4])
    medians = {method: np.median(np.asarray(runs), axis=0) for method, runs in losses.items()}
    for row, (method, median) in enumerate(medians.items()):
        color = "0.55" if method == control else COLORS[row % len(COLORS)]
        curves.plot(steps, median, ["-", "--", "-.", ":"][row % 4], color=color, label=method)
        values = np.asarray(scores[method])
        dots.plot(values, np.full(len(values), row), "o", color=color, alpha=0.6)
    # A logarithmic axis cannot be drawn if every run diverged.
    log = log and any((np.isfinite(median) & (median > 0)).any() for median in medians.values())
    curves.set(xlabel="step", ylabel=loss, yscale="log" if log else "linear")
    curves.legend(labelspacing=0.2, borderaxespad=0)
    dots.locator_params("x", nbins=4)
    dots.set_yticks(range(len(losses)), [method.replace(", ", ",\n") for method in losses])
    dots.set(xlabel=score, ylim=(len(losses) - 0.5, -0.5))
    return fig


def plot_errors(
    axes: Axes, errors: Mapping[str, ArrayLike], *, label: str, highlight: Collection[str] = ()
) -> None:
    """Draw a row for each method: a tick for each run's error, on a logarithmic axis.

    A circle marks their geometric mean, and a line its 95% interval. The methods in `highlight`
    get a diamond and another colour.
    """
    for row, (method, runs) in enumerate(errors.items()):
        values = np.array(runs, float)  # a record holds a diverged run as None
        color, marker = (COLORS[1], "D") if method in highlight else (COLORS[0], "o")
        mean = ratio_interval(values, np.ones_like(values))
        axes.plot(values, np.full(len(values), row), "|", color=color, alpha=0.6, markersize=9)
        axes.plot([mean.low, mean.high], [row, row], color=color)
        axes.plot(mean.value, row, marker, color=color)
        if (np.isfinite(values) & (values > 0)).any():
            axes.set_xscale("log")
    axes.set_yticks(range(len(errors)), list(errors))
    axes.set(xlabel=label, ylim=(len(errors) - 0.5, -0.5))
    axes.grid(axis="x")
