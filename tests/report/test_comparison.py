import numpy as np
from matplotlib import pyplot

from nntheory import report


def test_draws_medians_and_every_score():
    losses = {"ours": [[4, 2], [9, 1], [5, 3]]}
    fig = report.plot_runs([10, 20], losses, {"ours": [1, 2, 7]}, loss="loss", score="error")
    curves, dots = fig.axes
    assert curves.lines[0].get_xydata().tolist() == [[10, 5], [20, 2]]
    assert dots.lines[0].get_xdata().tolist() == [1, 2, 7]
    assert curves.get_yscale() == "log"
    pyplot.close(fig)


def test_draws_runs_that_all_diverged():
    fig = report.plot_runs([1], {"a": [[np.nan]]}, {"a": [np.nan]}, loss="loss", score="error")
    fig.canvas.draw()
    assert fig.axes[0].get_yscale() == "linear"
    pyplot.close(fig)


def test_a_row_of_errors_has_every_run_and_their_geometric_mean():
    fig, axes = pyplot.subplots()
    report.plot_errors(axes, {"a": [1, 100], "b": [None, 3]}, label="error", highlight=["b"])
    ticks, interval, mean, *_, other = axes.lines
    assert ticks.get_xdata().tolist() == [1, 100]
    np.testing.assert_allclose(mean.get_xdata(), 10)
    np.testing.assert_allclose(np.log10(interval.get_xdata()), [-11.706, 13.706], atol=1e-3)
    assert (mean.get_marker(), other.get_marker(), axes.get_xscale()) == ("o", "D", "log")
    pyplot.close(fig)


def test_draws_errors_that_are_all_undefined():
    fig, axes = pyplot.subplots()
    report.plot_errors(axes, {"a": [np.nan, np.inf]}, label="error")
    fig.canvas.draw()
    assert axes.get_xscale() == "linear"
    pyplot.close(fig)
