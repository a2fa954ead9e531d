"""Running one notebook over a grid of parameters, on this machine or on a Dask cluster."""

from nntheory.runner.sweep._sweep import run_sweep

__all__ = ["run_sweep"]
