"""The KKT embedding principle: widen a network without changing its function or its training."""

from nntheory.embedding._map import SplitMap

__all__ = ["SplitMap"]
