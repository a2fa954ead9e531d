"""The paper's five applications, at any scale, and one fair comparison that runs them all.

Each task is a module: `classification`, `spectra`, `deeponet`, `vae` and `gpt`. They compute in
float32, as the paper does.
"""

from nntheory.kgi.applications._comparison import Comparison, compare
from nntheory.kgi.applications._task import Task
from nntheory.kgi.applications._training import Run, train

__all__ = ["Comparison", "Run", "Task", "compare", "train"]
