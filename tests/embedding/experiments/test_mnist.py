import math

import pytest
import torch

from nntheory.embedding.experiments import mnist, shared


def test_two_digits():
    images = torch.tensor([0, 9, 255], dtype=torch.uint8).view(3, 1, 1, 1)
    labels = torch.tensor([5, 4, 3])
    x, y = mnist.two_digits(images, labels, [3, 5])
    assert (x.flatten().tolist(), y.tolist()) == ([-1, 1], [-1, 1])
    for digits, message in [([3, 3], "two different"), ([3], "two different"), ([3, 8], "no 8")]:
        with pytest.raises(ValueError, match=message):
            mnist.two_digits(images, labels, digits)


def test_a_network_that_diverged_has_no_accuracy():
    images = torch.linspace(-1, 1, 4 * 64).double().view(4, 1, 8, 8)
    setting = mnist.mnist_mlp(images, torch.tensor([1.0, -1, 1, -1]), width=4, learning_rate=1e3)
    run = setting.train(setting.split([0.6, 0.8]), 20)
    assert shared.diverged(run)
    assert math.isnan(mnist.accuracy(run.wide, images, setting.y).value)
    assert 0 <= mnist.accuracy(setting.model, images, setting.y).value <= 1
