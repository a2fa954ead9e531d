"""The two ways in which a command can end badly."""

from nntheory.core.errors import BadInput

__all__ = ["BadInput", "RunFailed"]


class RunFailed(RuntimeError):
    """A notebook or the build failed. Exit status 1."""
