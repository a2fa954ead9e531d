import pytest
import torch

from nntheory.embedding.experiments import kkt


def test_closed_forms_are_kkt_points():
    for point, multipliers in kkt.one_sample([1, 2, 2]), kkt.two_samples():
        assert point.split([0.6, 0.8]).certificate.residual < 1e-14
        torch.testing.assert_close(point.certificate.multipliers, multipliers)
    assert kkt.two_samples()[0].residual_without_kinks > 0.1
    points = kkt.two_opposite_samples()
    assert [point.objective for point in points] == pytest.approx([100, 2 / 1.01])
    assert max(point.certificate.residual for point in points) < 1e-13


def test_table_with_a_constant_column():
    x = torch.tensor([[100, 7], [200, 7], [400, 7]], dtype=torch.float64)
    point = kkt.table_point(x, torch.tensor([1.0, -1.0, 1.0]), width=6, seed=0)
    assert point.certificate.residual < 1e-10


def test_the_search_stops_at_its_bound_and_says_so():
    wide = kkt.gaussian_point("deep", samples=10, width=100, seed=0, effort=0.5)
    assert wide.exhausted and wide.certificate.residual > 1e-11
    small = kkt.gaussian_point("dense", samples=2, width=4, seed=0)
    assert not small.exhausted and small.certificate.residual < 1e-11


def test_data_that_cannot_be_separated_are_told_from_a_bound_that_was_met():
    point = kkt.given_point([[1.0]], [1.0], [[1.0], [2.0]], [1, -1], slope=0)
    assert point.solved(0, effort=1e-6).exhausted
    assert not point.solved(0).exhausted
