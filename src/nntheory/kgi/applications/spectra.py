"""Another path to `kgi.experiments.spectra`."""

from nntheory.kgi.experiments.spectra import TOLERANCE, Spectra, components, simulate, unmix

__all__ = ["TOLERANCE", "Spectra", "components", "simulate", "unmix"]
