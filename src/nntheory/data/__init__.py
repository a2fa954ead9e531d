"""Data sets and users' files. Importing this package does not load torch."""

from nntheory.data._cifar import load_cifar10
from nntheory.data._fashion import load_fashion_mnist
from nntheory.data._files import read_text
from nntheory.data._images import ImageSet
from nntheory.data._mask import load_mask
from nntheory.data._mnist import load_mnist
from nntheory.data._table import Table, check_table, load_table, read_table

__all__ = [
    "ImageSet",
    "Table",
    "check_table",
    "load_cifar10",
    "load_fashion_mnist",
    "load_mask",
    "load_mnist",
    "load_table",
    "read_table",
    "read_text",
]
