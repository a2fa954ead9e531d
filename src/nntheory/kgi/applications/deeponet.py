"""Another path to the tasks of `kgi.experiments.deeponet`."""

from nntheory.kgi.experiments.deeponet import VISCOSITY, Cavity, Channel, Flow

__all__ = ["VISCOSITY", "Cavity", "Channel", "Flow"]
