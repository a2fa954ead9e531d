"""The experiments behind the chapters: a module for each chapter, and `shared`."""

from nntheory.embedding._coefficients import read_coefficients
from nntheory.embedding.experiments.beyond import Attention, Outcome, run_variants
from nntheory.embedding.experiments.kkt import (
    Point,
    gaussian_point,
    one_sample,
    table_point,
    two_opposite_samples,
    two_samples,
)
from nntheory.embedding.experiments.splitting import (
    Identities,
    identity_errors,
    kink_distances,
    output_errors,
)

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
