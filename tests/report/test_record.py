import json
import math

import numpy as np
import pytest
import torch

from nntheory import report
from nntheory.core.statistics import Estimate


def test_what_is_kept_is_strict_json(shown):
    scores = {25: torch.tensor([0.1, math.nan]), "wide": (np.int64(3), Estimate(2, 1, math.inf))}
    report.keep("scores", scores)
    [text] = shown[0].data.values()
    assert json.loads(text) == {
        "25": [0.1, None],
        "wide": [3, {"value": 2, "low": 1, "high": None}],
    }


def test_a_model_cannot_be_kept():
    with pytest.raises(ValueError, match="not Linear"):
        report.keep("model", torch.nn.Linear(1, 1))
