"""Five papers on neural-network theory, checked claim by claim."""

__version__ = "0.1.0"
