import math

import pytest
import torch
from torch.distributions import Bernoulli, Normal, kl_divergence

from nntheory.kgi.applications import train
from nntheory.kgi.applications.vae import Discs, discs


def test_a_disc_has_its_area_and_centre():
    image = discs(torch.tensor([[0.3, 0.62]]), 64)[0]
    pixels = (torch.arange(64) + 0.5) / 64
    assert image.mean().item() == pytest.approx(math.pi / 16, rel=2e-3)
    centre = [(image.sum(axis) @ pixels / image.sum()).item() for axis in (0, 1)]
    assert centre == pytest.approx([0.3, 0.62], abs=1e-3)


def test_the_loss_is_the_weighted_negative_elbo(twins):
    task = Discs(size=6, hidden=[8], kl_weight=3, batch_size=2000)
    model = twins(task, "baseline")[0].eval()
    images = task.images["train"]
    logits, mean, log_variance = model(images)
    likelihood = Bernoulli(logits=logits, validate_args=False).log_prob(images).sum(1)
    divergence = kl_divergence(Normal(mean, (log_variance / 2).exp()), Normal(0, 1)).sum(1)
    torch.testing.assert_close(next(task.losses(model)), (3 * divergence - likelihood).mean())


def test_learns_unless_spoiled():
    task = Discs(size=8, hidden=[32, 16], kl_weight=1, batch_size=64)
    learnt, spoiled = (
        train(t, "KGI", steps=300, learning_rate=1e-2, seed=0).scores["test"]["unlearnt"]
        for t in (task, task.spoiled())
    )
    assert learnt < 0.2
    assert spoiled > 0.9


def test_no_held_out_image_is_a_training_image():
    images = Discs(size=16, hidden=[4], kl_weight=1, batch_size=2).images
    assert len(torch.cat(list(images.values())).unique(dim=0)) == 3 * 1089


def test_the_papers_sizes(changed):
    task = Discs(size=64, hidden=[1024, 512, 128], kl_weight=64, batch_size=64)
    assert len({name.rpartition(".")[0] for name in changed(task)}) == 9  # every linear layer
    run = train(task, "KGI", steps=3, learning_rate=5e-5, seed=0)
    assert run.losses[0] == pytest.approx(4096 * math.log(2), rel=0.05)
    assert run.losses[-1] < run.losses[0]
