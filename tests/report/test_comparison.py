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
