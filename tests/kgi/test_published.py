"""The authors' starting networks, against the losses in their logs (kuangdai/mlp_kgi, ce9f496)."""

import pytest
import torch

from nntheory import kgi
from nntheory.kgi.experiments.replay import early_logs, logged_losses


@pytest.mark.parametrize("log", early_logs(), ids=lambda log: log.setting.family)
def test_the_logged_losses_at_steps_20_and_200_are_met(log):
    tolerance = 1e-5 if log.setting.task == "curve" else 1e-4  # a float32 sum of 40,000 terms
    (losses,) = logged_losses(log.setting, log.gather, (log.seed,), 200)
    assert losses[0] == pytest.approx(log.losses[0], rel=tolerance)
    # Rounding puts a point on the other side of a knot now and then, and the runs drift apart.
    assert losses[-1] == pytest.approx(log.losses[1], rel=1e-3)


def test_the_global_generator_is_left_alone_and_an_unknown_activation_is_named():
    before = torch.get_rng_state()
    kgi.published_network(2, 5, 1, "tanh", seed=3, gather=True)
    assert torch.get_rng_state().equal(before)
    with pytest.raises(ValueError, match="silu"):
        kgi.published_network(1, 5, 1, "silu", seed=0, gather=False)
