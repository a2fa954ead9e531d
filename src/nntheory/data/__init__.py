"""Data sets and users' files. Importing this package does not load torch."""

from nntheory.data._cifar import load_cifar10
from nntheory.data._files import read_text
from nntheory.data._images import ImageSet
from nntheory.data._mnist import load_mnist

__all__ = ["ImageSet", "load_cifar10", "load_mnist", "read_text"]
