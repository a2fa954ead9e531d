"""Another path to the solvers of `kgi.experiments.deeponet`."""

from nntheory.kgi.experiments.deeponet import (
    Array,
    cavity_flow,
    cavity_stream_function,
    channel_flow,
    random_functions,
)

__all__ = ["Array", "cavity_flow", "cavity_stream_function", "channel_flow", "random_functions"]
