"""The authors' starting networks, against the losses in their logs (kuangdai/mlp_kgi, ce9f496)."""

import pytest
import torch

from nntheory import kgi

PEAKS = [
    (0.15, 0.005, 1),
    (0.34, 0.003, -0.8),
    (0.41, 0.003, -0.6),
    (0.62, 0.004, 1.2),
    (0.8, 0.002, 0.8),
]
X = torch.linspace(0, 1, 1000)[:, None]
Y = sum(height * torch.exp(-(((X - centre) / spread) ** 2) / 2) for centre, spread, height in PEAKS)


@pytest.mark.parametrize(
    ("activation", "seed", "size", "baseline", "gathered"),
    [
        ("relu", 0, (25, 1), (0.02654193, 0.02433973), (0.03088171, 0.02570890)),
        ("relu", 1, (25, 3), (0.03550541, 0.02549055), (0.05012845, 0.02238511)),
        ("leaky_relu", 2, (100, 1), (0.03328419, 0.02386328), (0.02618010, 0.02372008)),
        ("gelu", 0, (25, 3), (0.03197700, 0.02630285), (0.02845599, 0.02624517)),
        ("tanh", 0, (25, 3), (0.02656042, 0.02621934), (0.02792151, 0.02623226)),
    ],
)
def test_the_logged_losses_at_steps_20_and_200_are_met(activation, seed, size, baseline, gathered):
    pair = [kgi.published_network(1, *size, activation, seed=seed, gather=g) for g in (False, True)]
    engine = "knots" if "relu" in activation else "dense"
    losses = kgi.train_many(pair, X, Y, steps=200, engine=engine).losses
    assert losses[:, 19].tolist() == pytest.approx([baseline[0], gathered[0]], rel=1e-5)
    # Rounding puts a point on the other side of a knot now and then, and the runs drift apart.
    assert losses[:, 199].tolist() == pytest.approx([baseline[1], gathered[1]], rel=1e-3)


def test_the_global_generator_is_left_alone_and_an_unknown_activation_is_named():
    before = torch.get_rng_state()
    kgi.published_network(2, 5, 1, "tanh", seed=3, gather=True)
    assert torch.get_rng_state().equal(before)
    with pytest.raises(ValueError, match="silu"):
        kgi.published_network(1, 5, 1, "silu", seed=0, gather=False)
