"""Another path to the paper's five applications, whose code is in `kgi.experiments`."""

from nntheory.kgi.experiments.shared import Comparison, Run, Task, train
from nntheory.kgi.experiments.shared import compare_methods as compare

__all__ = ["Comparison", "Run", "Task", "compare", "train"]
