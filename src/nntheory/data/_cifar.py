"""CIFAR-10, by Alex Krizhevsky, Vinod Nair and Geoffrey Hinton: by download or from a folder."""

import hashlib
import io
import os
import pickle
import tarfile
import zlib
from pathlib import Path, PurePosixPath

import numpy as np

from nntheory.core.arguments import as_seed
from nntheory.data._download import download
from nntheory.data._files import MAX_BYTES, read_bytes
from nntheory.data._images import ImageSet, Labelled, existing_folder, shuffled

MIRRORS = ("https://www.cs.toronto.edu/~kriz/",)
BINARY_ARCHIVE = "cifar-10-binary.tar.gz"
BINARY_CHECKSUM = "md5:c32a1d4ab5d03f1284b67883e8d87530"
PICKLED_ARCHIVE = "cifar-10-python.tar.gz"
PICKLED_MD5 = "c58f30108f718f92721af3b95e74349a"

_BATCHES = (*(f"data_batch_{number}" for number in range(1, 6)), "test_batch")
_SHAPE = (3, 32, 32)
_RECORD = 1 + 3 * 32 * 32  # a label, then the red, green and blue planes


def load_cifar10(folder: str | os.PathLike[str] = "", *, seed: int = 0) -> ImageSet:
    """Return CIFAR-10's photographs, N×3×32×32, in an order drawn from `seed`.

    Without a `folder`, the binary archive (170 MB) is downloaded once and its checksum verified.
    A folder may hold `cifar-10-binary.tar.gz`, its `.bin` files, or the `cifar-10-python.tar.gz`
    that torchvision downloads. The last is made of pickles, which can run code, so it is opened
    only if it has the published checksum.
    """
    seed = as_seed(seed)
    if folder:
        batches, origin = _read_folder(existing_folder(folder)), "from a folder of CIFAR-10 files"
    else:
        archive = download(BINARY_ARCHIVE, BINARY_CHECKSUM, MIRRORS)
        batches, origin = _read_binary_archive(archive), "of CIFAR-10"
    test = batches.pop("test_batch", None)
    if test is None or not batches:
        raise ValueError(
            f"{folder or BINARY_ARCHIVE} lacks CIFAR-10's batches; it should hold "
            f"{BINARY_ARCHIVE}, {PICKLED_ARCHIVE}, or test_batch.bin with data_batch_1.bin to "
            "data_batch_5.bin (loose pickled batches are not opened)"
        )
    images, labels = zip(*(batches[name] for name in sorted(batches)), strict=True)
    train = np.concatenate(images), np.concatenate(labels)
    description = (
        f"the {len(train[1]) + len(test[1]):,} images {origin} "
        f"({len(train[1]):,} for training and {len(test[1]):,} held out as its test set)"
    )
    return shuffled(train, test, description, seed)


def _read_folder(folder: Path) -> dict[str, Labelled]:
    for place in (folder, folder / "cifar-10-batches-bin"):
        if files := [file for name in _BATCHES if (file := place / f"{name}.bin").is_file()]:
            return {file.stem: _parse_binary(read_bytes(file), str(file)) for file in files}
    if (folder / BINARY_ARCHIVE).is_file():
        return _read_binary_archive(folder / BINARY_ARCHIVE)
    if (folder / PICKLED_ARCHIVE).is_file():
        return _read_pickled_archive(folder / PICKLED_ARCHIVE)
    return {}


def _read_binary_archive(archive: Path) -> dict[str, Labelled]:
    members = _members(read_bytes(archive), archive, suffix=".bin")
    return {name: _parse_binary(raw, f"{name}.bin in {archive}") for name, raw in members.items()}


def _read_pickled_archive(archive: Path) -> dict[str, Labelled]:
    content = read_bytes(archive)  # read once: the bytes verified are the bytes unpickled
    if hashlib.md5(content).hexdigest() != PICKLED_MD5:
        raise ValueError(
            f"{archive} does not have the published checksum, so its pickles are not opened; "
            f"download it again, or use {BINARY_ARCHIVE}"
        )
    batches = {}
    for name, raw in _members(content, archive, suffix="").items():
        batch = pickle.loads(raw, encoding="latin-1")
        batches[name] = batch["data"].reshape(-1, *_SHAPE), np.array(batch["labels"])
    return batches


def _members(content: bytes, archive: Path, suffix: str) -> dict[str, bytes]:
    """Read the batches into memory; nothing is extracted to disk."""
    wanted = {name + suffix: name for name in _BATCHES}
    found = {}
    try:
        with tarfile.open(fileobj=io.BytesIO(content)) as tar:
            for member in tar:
                name = wanted.get(PurePosixPath(member.name).name)
                if name and member.size > MAX_BYTES:
                    raise ValueError(f"{name} in {archive} is over the {MAX_BYTES:,}-byte limit")
                if name and member.isfile() and (stream := tar.extractfile(member)):
                    found[name] = stream.read()
    except (tarfile.TarError, OSError, EOFError, zlib.error):
        raise ValueError(f"{archive} is a damaged archive; download it again") from None
    return found


def _parse_binary(content: bytes, name: str) -> Labelled:
    if not content or len(content) % _RECORD:
        raise ValueError(f"{name} is not a whole number of {_RECORD}-byte images; fetch it again")
    records = np.frombuffer(content, dtype=np.uint8).reshape(-1, _RECORD)
    if records[:, 0].max() > 9:
        raise ValueError(f"{name} holds the label {records[:, 0].max()}; labels run from 0 to 9")
    return records[:, 1:].reshape(-1, *_SHAPE), records[:, 0]
