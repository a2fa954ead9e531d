import re

import pytest

from nntheory.kgi.experiments.shared.accounts import LOGS


def numbers(text):
    return [float(n.replace(",", "")) for n in re.findall(r"-?\d[\d,.]*", text.replace("−", "-"))]


@pytest.mark.parametrize("row", [row for rows in LOGS.values() for row in rows if row.difference])
def test_a_copied_difference_is_that_of_the_means_and_the_middle_of_its_interval(row):
    (baseline,), (kgi,), (value, low, high) = map(numbers, row[2:])
    last_digit = 10.0 ** -len(row.difference.split()[0].partition(".")[2])
    assert [kgi - baseline, (low + high) / 2] == pytest.approx([value] * 2, abs=1.01 * last_digit)
