import struct

import pytest

from nntheory.data import _fashion, load_fashion_mnist


def test_it_reads_the_packages_folder_or_another_under_its_own_name(tmp_path, monkeypatch):
    monkeypatch.setattr(_fashion, "DEBIAN_FOLDER", str(tmp_path / "absent"))
    with pytest.raises(ValueError, match="apt install dataset-fashion-mnist"):
        load_fashion_mnist()

    images = struct.pack(">4I", 0x803, 10, 28, 28) + bytes([7]) * 7840
    (tmp_path / "train-images-idx3-ubyte").write_bytes(images)
    (tmp_path / "train-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, 10) + bytes(10))
    given = load_fashion_mnist(folder=tmp_path)
    assert given.description.startswith("the 10 images of Fashion-MNIST from")
    assert given.train_images.unique().tolist() == [7]

    monkeypatch.setattr(_fashion, "DEBIAN_FOLDER", str(tmp_path))
    assert load_fashion_mnist().description == given.description
