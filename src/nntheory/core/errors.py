"""The error for a request that cannot be run."""


class BadInput(ValueError):
    """The user asked for something that cannot be run. Exit status 2."""
