import hashlib
import io
import pickle
import tarfile

import numpy as np
import pytest

from nntheory.data import _cifar, load_cifar10

NAMES = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]
IMAGES = np.random.default_rng(0).integers(256, size=(6, 3, 32, 32), dtype=np.uint8)
# One image in each batch, labelled with its index.
BINARY = {f"{name}.bin": bytes([i]) + IMAGES[i].tobytes() for i, name in enumerate(NAMES)}
PICKLED = {
    name: pickle.dumps({"data": IMAGES[i].reshape(1, -1), "labels": [i]})
    for i, name in enumerate(NAMES)
}


def write_archive(path, members):
    with tarfile.open(path, "w:gz") as tar:
        for name, content in members.items():
            member = tarfile.TarInfo(f"batches/{name}")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return hashlib.md5(path.read_bytes()).hexdigest()


def assert_is_whole_set(found):
    assert sorted(found.train_labels.tolist()) == [0, 1, 2, 3, 4]
    np.testing.assert_array_equal(found.train_images, IMAGES[found.train_labels.numpy()])
    np.testing.assert_array_equal(found.test_images, IMAGES[5:])
    assert "5 for training and 1 held out" in found.description


def test_a_folder_of_binary_batches(tmp_path):
    for name, content in BINARY.items():
        (tmp_path / name).write_bytes(content)
    assert_is_whole_set(load_cifar10(tmp_path))
    (tmp_path / "test_batch.bin").write_bytes(BINARY["test_batch.bin"][:-1])
    with pytest.raises(ValueError, match="not a whole number"):
        load_cifar10(tmp_path)


def test_a_folder_with_the_binary_archive(tmp_path):
    archive = tmp_path / _cifar.BINARY_ARCHIVE
    write_archive(archive, BINARY)
    assert_is_whole_set(load_cifar10(tmp_path))
    archive.write_bytes(archive.read_bytes()[:5000])
    with pytest.raises(ValueError, match="damaged archive"):
        load_cifar10(tmp_path)


def test_pickles_are_opened_only_with_the_known_checksum(tmp_path, monkeypatch):
    opened, loads = [], pickle.loads
    monkeypatch.setattr(pickle, "loads", lambda raw, **how: opened.append(raw) or loads(raw, **how))
    for name, content in PICKLED.items():
        (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match="loose pickled batches are not opened"):
        load_cifar10(tmp_path)
    checksum = write_archive(tmp_path / _cifar.PICKLED_ARCHIVE, PICKLED)
    with pytest.raises(ValueError, match="published checksum"):
        load_cifar10(tmp_path)
    assert not opened
    monkeypatch.setattr(_cifar, "PICKLED_MD5", checksum)
    assert_is_whole_set(load_cifar10(tmp_path))
    assert opened


def test_a_download_is_verified(server, monkeypatch):
    checksum = write_archive(server.folder / _cifar.BINARY_ARCHIVE, BINARY)
    monkeypatch.setattr(_cifar, "MIRRORS", (server.url,))
    with pytest.raises(ValueError, match="wrong checksum"):
        load_cifar10()
    monkeypatch.setattr(_cifar, "BINARY_CHECKSUM", f"md5:{checksum}")
    assert_is_whole_set(load_cifar10())
