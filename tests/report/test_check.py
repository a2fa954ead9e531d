import json
import math
from fractions import Fraction

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from nntheory import report
from nntheory.core.statistics import Estimate


def shown_check(shown, **changes):
    fields = {
        "id": "toy.case",
        "claim": "It is small.",
        "source": report.paper("Theorem 1"),
        "evidence": "numerical",
        "quantity": "size",
        "measured": 0.5,
        "criterion": report.at_most(1),
        "control": ("a large one", 2),
    }
    report.check(**fields | changes)
    return shown[-1].metadata["nntheory"]["check"]


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [
        ({}, "holds"),
        ({"measured": 1}, "holds"),
        ({"measured": torch.tensor(0.5), "control": ("c", np.float32(3))}, "holds"),
        ({"measured": 1, "criterion": report.below(1)}, "fails"),
        ({"measured": 2}, "fails"),
        ({"measured": 2, "control": ("c", 0)}, "fails"),
        ({"control": ("c", 0)}, "inconclusive"),
        ({"control": ("c", Estimate(0.9, 0.5, 1.5))}, "holds"),
        ({"measured": math.nan}, "inconclusive"),
        ({"measured": 2, "degenerate": {"it diverged": True}}, "inconclusive"),
        ({"measured": 2, "degenerate": {"it diverged": False}}, "fails"),
        ({"degenerate": {"it diverged": True}, "hypotheses": {"so": False}}, "not applicable"),
        ({"measured": math.inf}, "inconclusive"),
        ({"criterion": report.at_most(math.nan)}, "inconclusive"),
        ({"measured": Estimate(0.9, 0.5, 1.5)}, "inconclusive"),
        ({"measured": Estimate(0.9, -math.inf, math.inf)}, "inconclusive"),
        ({"measured": Estimate(2, 1.5, 3)}, "fails"),
        ({"measured": Estimate(0, -5, 5), "criterion": report.between(-1, 1)}, "inconclusive"),
        ({"measured": 1 + Fraction(1, 10**40)}, "fails"),
        ({"measured": 8, "criterion": report.equals(9)}, "fails"),
        ({"measured": math.nan, "hypotheses": {"a": True, "b": np.False_}}, "not applicable"),
    ],
)
def test_the_first_rule_that_applies_decides(shown, changes, verdict):
    check = shown_check(shown, **changes)
    assert check["verdict"] == verdict
    assert shown[-1].data["text/plain"] == f"toy.case (numerical): {verdict}"
    assert json.loads(json.dumps(check, allow_nan=False)) == check


@given(st.lists(st.integers(-5, 5), min_size=4, max_size=4), st.booleans())
def test_an_interval_is_judged_as_its_points_are(ends, strict):
    from nntheory.report._measurement import Measurement

    (low, high), (start, end) = sorted(ends[:2]), sorted(ends[2:])
    high += strict
    points = np.arange(start, end + 0.25, 0.5)
    inside = (low < points) & (points < high) if strict else (low <= points) & (points <= high)
    expected = "meets" if inside.all() else "straddles" if inside.any() else "misses"
    assert report.Criterion(low, high, strict).judge(Measurement(start, (start, end))) == expected


def test_the_card_shows_everything_and_escapes_text(shown):
    shown_check(
        shown, claim="<b>if</b> $x<y$", published="4.46e-13", hypotheses={"c is a unit vector": 0}
    )
    card = shown[-1].data["text/html"]
    assert r'&lt;b&gt;if&lt;/b&gt; <span class="math">\(x&lt;y\)</span>' in card
    for part in ("Theorem 1", "0.5", "≤ 1", "a large one", "4.46e-13", "c is a unit vector"):
        assert part in card


def test_a_near_miss_is_not_rounded_onto_the_bar(shown):
    assert shown_check(shown, measured=1.00004)["text"]["measured"] == "1.00004"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"id": "No dots"}, "must look like"),
        ({"evidence": "anecdotal"}, "evidence must be"),
        ({"evidence": "statistical"}, "needs an interval"),
        ({"measured": np.zeros(2)}, "one number"),
        ({"measured": Estimate(0, 1, -1)}, "down to"),
    ],
)
def test_a_malformed_check_is_refused(shown, changes, message):
    with pytest.raises(ValueError, match=message):
        shown_check(shown, **changes)
