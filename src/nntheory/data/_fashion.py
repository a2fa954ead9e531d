"""Fashion-MNIST, by Han Xiao, Kashif Rasul and Roland Vollgraf of Zalando Research."""

import os
from dataclasses import replace
from pathlib import Path

from nntheory.data._images import ImageSet
from nntheory.data._mnist import load_mnist

DEBIAN_FOLDER = "/usr/share/datasets/fashion-mnist"


def load_fashion_mnist(*, folder: str | os.PathLike[str] = "", seed: int = 0) -> ImageSet:
    """Return pictures of ten kinds of clothing, N×1×28×28, in an order drawn from `seed`.

    `folder` holds their IDX files, which are named like MNIST's. By default it is where the Debian
    and Ubuntu package `dataset-fashion-mnist` puts them. Nothing is downloaded.
    """
    if not folder and not Path(DEBIAN_FOLDER).is_dir():
        raise ValueError(
            f"Fashion-MNIST is not in {DEBIAN_FOLDER}; run `apt install dataset-fashion-mnist`, or "
            "get its IDX files from github.com/zalandoresearch/fashion-mnist and give their folder"
        )
    images = load_mnist(folder=folder or DEBIAN_FOLDER, seed=seed)
    named = images.description.replace("images from", "images of Fashion-MNIST from")
    return replace(images, description=named)
