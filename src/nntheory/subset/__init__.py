"""Subset learning: can a few trainable weights match a teacher while the rest stay random?

A task names a network and the matrix being learned, and a mask frees some of its entries.
`certify` decides whether a match is impossible, possible or certain, `match_probability`
estimates how likely it is, and `allocate` chooses a mask for which it is certain.
"""

from nntheory.subset._allocate import allocate
from nntheory.subset._certify import Certificate, certify
from nntheory.subset._construction import Construction, construct
from nntheory.subset._masks import (
    as_mask,
    column_mask,
    mask_text,
    random_mask,
    row_mask,
    spread_mask,
)
from nntheory.subset._networks import FeedForward, LinearEstimator, LinearRNN, ShallowReLU
from nntheory.subset._probability import MatchProbability, match_probability
from nntheory.subset._trials import Trial, draw

__all__ = [
    "Certificate",
    "Construction",
    "FeedForward",
    "LinearEstimator",
    "LinearRNN",
    "MatchProbability",
    "ShallowReLU",
    "Trial",
    "allocate",
    "as_mask",
    "certify",
    "column_mask",
    "construct",
    "draw",
    "mask_text",
    "match_probability",
    "random_mask",
    "row_mask",
    "spread_mask",
]
