"""The KKT embedding principle: widen a network without changing its function or its training."""

from nntheory.embedding._kkt.certificate import Certificate, certify_kkt
from nntheory.embedding._kkt.solver import Solution, solve_kkt
from nntheory.embedding._map import SplitMap
from nntheory.embedding._merge import Merge, merge
from nntheory.embedding._split import Split, split

__all__ = [
    "Certificate",
    "Merge",
    "Solution",
    "Split",
    "SplitMap",
    "certify_kkt",
    "merge",
    "solve_kkt",
    "split",
]
