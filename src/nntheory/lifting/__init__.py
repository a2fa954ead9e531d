"""Lift critical points to wider networks, build samples for them, and say what kind they are.

After Zhang, Zhang and Luo, "Uncovering Critical Sets of Deep Neural Networks via
Sample-Independent Critical Lifting" (arXiv:2505.13582). `polish` and `classify` take any smooth
module. The rest takes the paper's networks: an `nn.Sequential` of `nn.Linear` without biases.
"""

from nntheory.lifting._certify import SaddleCertificate, certify_saddle
from nntheory.lifting._classify import Classification, classify
from nntheory.lifting._embeddings import (
    compatible_embedding,
    null_embedding,
    split_embedding,
    zero_output_lift,
)
from nntheory.lifting._losses import KLLoss, PowerLoss
from nntheory.lifting._network import HypothesisError, check_inputs, network
from nntheory.lifting._polish import Polished, polish
from nntheory.lifting._rank import Rank, jacobian_rank
from nntheory.lifting._roots import Lift, find_lifts
from nntheory.lifting._targets import critical_targets, separating_targets
from nntheory.lifting._witness import Witness

__all__ = [
    "Classification",
    "HypothesisError",
    "KLLoss",
    "Lift",
    "Polished",
    "PowerLoss",
    "Rank",
    "SaddleCertificate",
    "Witness",
    "certify_saddle",
    "check_inputs",
    "classify",
    "compatible_embedding",
    "critical_targets",
    "find_lifts",
    "jacobian_rank",
    "network",
    "null_embedding",
    "polish",
    "separating_targets",
    "split_embedding",
    "zero_output_lift",
]
