"""Rules for the layers that hold weights."""

from nntheory.embedding._map import WIDTH
from nntheory.embedding._tracing.calls import Call
from nntheory.embedding._tracing.tracer import Tracer
from nntheory.embedding._tracing.wiring import Role


def affine(tracer: Tracer, call: Call) -> None:
    weight, bias, wiring = call.argument(1, "weight"), call.argument(2, "bias"), tracer.wiring
    if weight.ndim < 2:
        return
    dim = 1 - weight.ndim  # from the end, so that an input without a batch axis works too
    inputs, groups = tracer.channels(call, call.input, dim), call.argument(6, "groups", 1)
    rows, columns = (1, 0) if "transpose" in call.name else (0, 1)
    if groups == 1:
        outputs = wiring.new(weight.shape[rows])
        tracer.attach(call, weight, columns, Role.READS, inputs)
        tracer.attach(call, weight, rows, Role.WRITES, outputs)
    elif weight.shape[:2] == (groups, 1):
        outputs = inputs
        tracer.attach(call, weight, 0, Role.COPIED, inputs)
        wiring.drift(inputs, f"each copy trains its own depthwise filter in {call.place}")
    else:
        reason = f"{call.place} has groups={groups}; only 1 and depthwise are supported"
        wiring.block(inputs, reason)
        if stored := tracer.weight(weight):
            wiring.pin(stored.name, reason)
        outputs = wiring.new(call.result.shape[dim])
        wiring.block(outputs, reason)
    tracer.attach(call, bias, 0, Role.WRITES, outputs)
    tracer.give(call.result, outputs.reshape(-1, *[1] * (weight.ndim - 2)))


def embedding(tracer: Tracer, call: Call) -> None:
    if call.argument(3, "max_norm") is None:
        outputs = tracer.wiring.new(call.result.shape[-1])
        tracer.attach(call, call.argument(1, "weight"), 1, Role.WRITES, outputs)
        tracer.give(call.result, outputs)


def batch_norm(tracer: Tracer, call: Call) -> None:
    keywords = ["running_mean", "running_var", "weight", "bias"]
    mean, variance, gain, bias = (call.argument(i, key) for i, key in enumerate(keywords, 1))
    inputs, wiring = tracer.channels(call, call.input, 1), tracer.wiring
    outputs = wiring.normalise(inputs, rescaled=gain is not None)
    for tensor in mean, variance:
        tracer.attach(call, tensor, 0, Role.COPIED, inputs)
    for tensor in gain, bias:
        tracer.attach(call, tensor, 0, Role.WRITES, outputs)
    if (width := f"{call.module}.{WIDTH}") in tracer.tensors:
        wiring.attach(width, 0, Role.COPIED, inputs)
    wiring.drift(inputs, f"{call.place} normalises them, so their weights are not scaled")
    tracer.give(call.result, outputs.reshape(-1, *[1] * (call.input.ndim - 2)))


def prelu(tracer: Tracer, call: Call) -> None:
    slopes = call.argument(1, "weight")
    if slopes.numel() > 1:
        nodes = tracer.channels(call, call.input, 1)
        tracer.attach(call, slopes, 0, Role.COPIED, nodes)
        tracer.wiring.drift(nodes, f"each copy trains its own slope in {call.place}")
    tracer.give(call.result, tracer.take(call.input))
