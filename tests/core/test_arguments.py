import math

import numpy as np
import pytest
import torch

from nntheory.core.arguments import as_count
from nntheory.core.devices import resolve_device


@pytest.mark.parametrize("value", [1000, 1e3, np.float32(1e3), np.int16(1000), torch.tensor(1e3)])
def test_a_count_may_be_written_in_any_way(value):
    assert type(as_count(value, "steps")) is int and as_count(value, "steps") == 1000


@pytest.mark.parametrize("value", [0, 2.5, True, "3", None, math.inf, math.nan, [3], np.True_])
def test_anything_else_is_refused_by_name(value):
    with pytest.raises(ValueError, match="steps must be a whole number"):
        as_count(value, "steps")


def test_work_in_float64_is_refused_a_device_without_it():
    assert resolve_device("cpu", float64=True).type == "cpu"
    with pytest.raises(ValueError, match="float64"):
        resolve_device("mps", float64=True)
