"""Another path to the score of `kgi.experiments.vae`."""

from nntheory.kgi.experiments.vae import jemmig

__all__ = ["jemmig"]
