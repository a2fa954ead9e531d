"""The empirical NTK against torch.func, and the limit kernels' table against their recursion.

Each case runs in a process of its own, so that its peak memory is its own. The peers allocate a
Jacobian-sized array at every layer, and most of their time goes on page faults, so the speed ratio
depends on the operating system and its load. Both times are shown for that reason.
"""

import math
import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from unittest.mock import patch

import torch
from harness import seconds, show
from torch.func import functional_call, grad, jacrev, vmap

from nntheory.neural_ode import Network, TiedResNet, empirical_ntk, limit_kernels


def gram(jacobians):
    return sum(part.flatten(1) @ part.flatten(1).T for part in jacobians.values())


def detached(model):
    return {name: weight.detach() for name, weight in model.named_parameters()}


def by_jacrev(model, x):
    return gram(jacrev(lambda weights: functional_call(model, weights, x))(detached(model)))


def by_vmap(model, x):
    one = grad(lambda weights, row: functional_call(model, weights, row[None])[0])
    return gram(vmap(one, in_dims=(None, 0))(detached(model), x))


def inputs(count):
    return torch.randn(count, 16, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


def peak_megabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 2**20 if sys.platform == "darwin" else peak / 2**10


def ntk_case(method, width, depth):
    """Return the seconds, the rise in peak memory, and the kernel."""
    torch.set_num_threads(1)
    x = inputs(32)
    method(TiedResNet(Network(16, 8, activation="softplus", seed=0), 2), x)  # loads the libraries
    model = TiedResNet(Network(16, width, activation="softplus", seed=0), depth)
    before, kernels = peak_megabytes(), []
    first = seconds(lambda: kernels.append(method(model, x)), repeats=1)
    memory = peak_megabytes() - before
    again = seconds(lambda: method(model, x), repeats=5 if first < 0.5 else 1)
    return min(first, again), memory, kernels[0].tolist()


def table_case(activation, depth, count=2000, subset=150):
    """Return the table's seconds, the recursion's as scaled up from a subset, and their gap."""
    torch.set_num_threads(1)
    x, options = inputs(count), {"activation": activation, "depth": depth}
    if activation != "relu":  # which alone has a table at unequal norms
        x = 4 * torch.nn.functional.normalize(x)
    limit_kernels(x[:2], **options)  # builds the quadrature rules
    found = []
    table = seconds(lambda: found.append(limit_kernels(x, **options)), repeats=2)
    with patch("nntheory.neural_ode._angles.FEWEST_PAIRS", math.inf):
        # What does not grow with the pairs is timed apart, so that it is not scaled up.
        fixed = seconds(lambda: limit_kernels(x[:2], **options), repeats=1)
        direct = seconds(lambda: found.append(limit_kernels(x[:subset], **options)), repeats=1)
    ours, theirs = found[0], found[-1]
    gaps = (ours.ntk[:subset, :subset] - theirs.ntk).abs()
    assert gaps.max() <= ours.error + theirs.error
    own = theirs.ntk.diagonal().sqrt()
    scaled = fixed + (direct - fixed) * count * (count + 1) / (subset * (subset + 1))
    return table, scaled, (gaps / own / own[:, None]).max().item()


def memory_case():
    torch.set_num_threads(1)
    elapsed = seconds(lambda: limit_kernels(inputs(10_000), activation="relu"), repeats=1)
    return elapsed, peak_megabytes()


def apart(function, *arguments):
    # Nothing has been computed in this process, so forking it is safe, and saves the imports.
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def compare(width, depth, speed=None, memory=None):
    ours, *peers = (
        apart(ntk_case, way, width, depth) for way in (empirical_ntk, by_jacrev, by_vmap)
    )
    for peer in peers:
        torch.testing.assert_close(ours[2], peer[2], rtol=1e-10, atol=0)
    name = f"empirical NTK, n = {width}, N = 32, L = {depth}"
    fastest = min(peer[0] for peer in peers)
    show(f"{name}: time", ours[0], "s")
    show(f"{name}: time of torch.func", fastest, "s")
    show(f"{name}: speed over torch.func", fastest / ours[0], at_least=speed)
    if memory:
        show(f"{name}: memory saving", min(p[1] for p in peers) / ours[1], at_least=memory)


def compare_table(activation, depth):
    table, direct, gap = apart(table_case, activation, depth)
    name = f"limit kernels, {activation}, N = 2,000, L = {depth or 'ODE'}"
    show(f"{name}: time", table, "s")
    show(f"{name}: speed over the recursion", direct / table, at_least=100)
    show(f"{name}: relative gap", gap, "", at_most=1e-6)


def limits():
    for activation, depth in [("relu", None), ("relu", 32), ("softplus", None)]:
        compare_table(activation, depth)
    elapsed, megabytes = apart(memory_case)
    name = "limit kernels, relu, N = 10,000, L = ODE"
    show(f"{name}: time", elapsed, "s")
    show(f"{name}: peak memory", megabytes / 1024, "GB", at_most=4)


if __name__ == "__main__":
    compare(1024, 16, speed=40, memory=20)
    compare(128, 128)
    limits()
