"""The experiments of the chapters on splitting, on KKT points and on what else a split survives."""

from nntheory.embedding._coefficients import read_coefficients
from nntheory.embedding.experiments._identities import (
    Identities,
    identity_errors,
    kink_distances,
    output_errors,
)
from nntheory.embedding.experiments._points import (
    Point,
    gaussian_point,
    one_sample,
    table_point,
    two_opposite_samples,
    two_samples,
)
from nntheory.embedding.experiments._variants import Attention, Outcome, run_variants

__all__ = [
    "Attention",
    "Identities",
    "Outcome",
    "Point",
    "gaussian_point",
    "identity_errors",
    "kink_distances",
    "one_sample",
    "output_errors",
    "read_coefficients",
    "run_variants",
    "table_point",
    "two_opposite_samples",
    "two_samples",
]
