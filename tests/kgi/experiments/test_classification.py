import pytest

from nntheory.kgi.experiments.classification import load_images


def test_refuses_an_unknown_data_set():
    with pytest.raises(ValueError, match="mnist, fashion or cifar10"):
        load_images("imagenet", "mlxtend", "", 0)
