"""Another path to the task of `kgi.experiments.vae`."""

from nntheory.kgi.experiments.vae import Autoencoder, Discs, discs

__all__ = ["Autoencoder", "Discs", "discs"]
