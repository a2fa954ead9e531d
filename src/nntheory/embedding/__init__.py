"""The KKT embedding principle: widen a network without changing its function or its training."""

from nntheory.embedding._growing.grow import Growth, grow
from nntheory.embedding._kkt.certificate import Certificate, certify_kkt
from nntheory.embedding._kkt.solver import Solution, solve_kkt
from nntheory.embedding._load import load_widened
from nntheory.embedding._map import SplitMap
from nntheory.embedding._merge import Merge, merge
from nntheory.embedding._split import Split, split

__all__ = [
    "Certificate",
    "Growth",
    "Merge",
    "Solution",
    "Split",
    "SplitMap",
    "certify_kkt",
    "grow",
    "load_widened",
    "merge",
    "solve_kkt",
    "split",
]
