"""A notebook's first cell, under plain papermill."""

import pytest
from matplotlib import pyplot as plt

from nntheory import report
from nntheory.report import _display

CELL = """\
shares: list[float] = [0.6, 0.8]  # the split; in [0, 1]
tune: bool = False  # whether to tune
target: str = ""  # a column
# Needs `len(shares) > 1`: one share is no split"""


@pytest.fixture
def kernel(monkeypatch, shown):
    monkeypatch.setattr(_display, "is_rerun", False)

    def start(**injected):
        namespace = {"In": ["", CELL, "# Parameters\ntune = 'true'", "import math"]}
        exec(CELL, namespace)
        namespace.update(injected)
        report.read_parameters(namespace)
        return namespace

    return start


def test_papermill_s_text_becomes_values_under_a_notice(kernel, shown):
    found = kernel(shares="0.28,0.96", tune="true", target=3)
    assert (found["shares"], found["tune"], found["target"]) == ([0.28, 0.96], True, "3")
    assert "changes shares, tune, target" in shown[0].data["text/plain"]


@pytest.mark.parametrize("shares", ["0.6;0.8", "2,1", 1])
def test_a_bad_value_is_refused_by_name(kernel, shares):
    with pytest.raises(ValueError, match="shares"):
        kernel(shares=shares)


@pytest.mark.parametrize("is_rerun", [False, True])
def test_what_the_book_s_run_shows_is_left_out_of_a_rerun(kernel, shown, is_rerun):
    kernel(tune=is_rerun)
    report.figure(plt.figure(figsize=(1, 1)), caption="The loss.", seen="It falls.", alt="Falling")
    *notices, picture, caption = shown
    assert len(notices) == is_rerun
    assert ("It falls." in caption.data["text/html"]) != is_rerun
    assert picture.metadata["image/png"]["alt"] == ("The loss." if is_rerun else "Falling")


def test_a_kernel_without_history_as_under_nbval_runs_the_defaults(kernel, shown):
    assert kernel(In=[""])["shares"] == [0.6, 0.8] and not shown
    with pytest.raises(ValueError, match="run the parameters cell first"):
        kernel(In=["", "import math"])
