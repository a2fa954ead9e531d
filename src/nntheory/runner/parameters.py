"""A notebook's parameters, which the runner and the notebook itself both read."""

from nntheory.core.parameters import MAX_LIST_LENGTH, PATH_RULES, Parameter, unknown
from nntheory.core.parameters_cell import read_parameters

__all__ = ["MAX_LIST_LENGTH", "PATH_RULES", "Parameter", "read_parameters", "unknown"]
