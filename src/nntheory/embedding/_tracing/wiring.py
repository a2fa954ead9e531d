"""Which slices of which tensors belong to one unit, and what stands in the way of copying it.

Every channel that a layer writes is a numbered node; node 0 stands for "written by no layer".
Nodes that meet, as in a residual sum, are joined, and a unit is a connected set of nodes.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from nntheory.embedding._tracing.weights import Weight


class Role(Enum):
    """What a tensor does with a unit whose copy i carries cᵢᵖ times the unit's value.

    p is 1, except just before a normalisation, where the copies must be equal and p is 0.
    """

    WRITES = auto()  # scaled by cᵢᵖ
    READS = auto()  # scaled by cᵢ²⁻ᵖ, so that the copies' contributions sum to the original
    COPIED = auto()  # not scaled: running statistics, PReLU slopes, depthwise filters


@dataclass(frozen=True)
class Axis:
    """One axis of a named tensor. Each array has an entry for each slice along it."""

    name: str
    dim: int
    role: Role
    unit: np.ndarray  # the layer's unit that the slice belongs to, or −1
    power: np.ndarray  # the power of cᵢ that scales copy i
    block: np.ndarray  # slices that move together, as a channel's do in a flatten, share a number

    def lay_out(self, units: list[int], copies: int) -> tuple[np.ndarray, np.ndarray]:
        """Give `units` that many copies; return each slice's source, and which copy it is."""
        counts = np.where(np.isin(self.unit, units), copies, 1)
        source = np.repeat(np.arange(len(counts)), counts)
        copy = np.concatenate([np.arange(count) for count in counts])
        order = np.lexsort((source, copy, self.block[source]))
        return source[order], copy[order]


@dataclass(frozen=True)
class Units:
    """Where a layer's units live, and why some cannot be split or will leave the path."""

    layer: str
    width: int
    axes: list[Axis]
    obstacles: list[tuple[set[int], str]]
    drifts: list[tuple[set[int], str]]
    suspects: list[tuple[set[int], str]]  # what is likely to blame if the function changes
    computed: list[Weight] = field(default_factory=list)  # those pruned or weight-normed

    def require(self, units: Iterable[int], verb: str) -> None:
        """Raise ValueError if one of `units` meets an obstacle."""
        for reason in concerning(units, self.obstacles):
            raise ValueError(f"cannot {verb} the units of layer {self.layer!r}: {reason}")

    def layouts(self, units: list[int]) -> list[list[Axis]]:
        """Return the axes that hold `units`, in each way in which their slices may be grouped."""
        axes = [axis for axis in self.axes if np.isin(axis.unit, units).any()]
        # A single channel looks the same whether it was flattened first or last.
        interleaved = [replace(axis, block=np.arange(len(axis.unit))) for axis in axes]
        return [axes, interleaved] if self.width == 1 else [axes]


def concerning(units: Iterable[int], findings: list[tuple[set[int], str]]) -> list[str]:
    """Return the findings that concern any of `units`, each once."""
    chosen = set(units)
    return list(dict.fromkeys(reason for found, reason in findings if found & chosen))


class Wiring:
    """The graph of nodes, built up while the model runs.

    With `idle`, the question is not whether a unit can be copied, but whether one can be added
    whose outgoing weights are zero.
    """

    def __init__(self, idle: bool) -> None:
        self.size, self.idle = 1, idle
        self.axes: dict[tuple[str, int], tuple[Role, np.ndarray]] = {}
        # Nodes that cannot be split, or the name of a tensor that must keep its shape; and why.
        self.obstacles: list[tuple[np.ndarray | str, str]] = []
        self.normed: set[tuple[str, int]] = set()  # axes that a weight norm sums over
        self._counted = 0  # a bit for each obstacle that has a consequence
        self._joins = [np.zeros((2, 0), dtype=int)]
        self._normalisations = [np.zeros((2, 0), dtype=int)]
        self._unscaled: list[int] = []
        self._suspects: list[tuple[np.ndarray, str]] = []
        self._drifts: list[tuple[np.ndarray, str]] = []

    def new(self, count: int) -> np.ndarray:
        """Return `count` new nodes."""
        self.size += count
        return np.arange(self.size - count, self.size)

    def renumber(self, nodes: np.ndarray) -> np.ndarray:
        """Return new nodes in the pattern of `nodes`, not yet joined to them."""
        distinct, pattern = np.unique(nodes, return_inverse=True)
        return np.where(nodes > 0, self.new(len(distinct))[pattern].reshape(nodes.shape), 0)

    def join(self, first: np.ndarray, second: np.ndarray, reason: str) -> None:
        """Make nodes one unit, entry by entry. `reason` blocks those that meet node 0."""
        pairs = np.stack(np.broadcast_arrays(first, second)).reshape(2, -1)
        matched = pairs.all(axis=0)
        self._joins.append(pairs[:, matched])
        self.block(pairs[:, ~matched], reason)

    def normalise(self, nodes: np.ndarray, rescaled: bool) -> np.ndarray:
        """Return the nodes after a normalisation: the same units, with a scale of their own."""
        after = self.renumber(nodes)
        self._normalisations.append(np.stack([nodes, after]))
        self._unscaled += [*nodes] if rescaled else [*nodes, *after]
        return after

    def attach(self, name: str, dim: int, role: Role, nodes: np.ndarray) -> None:
        """Record that the slices of a tensor along `dim` belong to `nodes`."""
        known_role, known = self.axes.setdefault((name, dim), (role, nodes))
        if known_role is not role:
            self.pin(name, f"{name!r} both writes and reads them (tied weights)")
        elif known is not nodes:
            self.join(known, nodes, f"{name!r} is also applied to values that cannot be widened")

    def block(self, nodes: np.ndarray, reason: str) -> None:
        """Record that these nodes cannot be split."""
        if nodes.any():
            self.obstacles.append((np.unique(nodes), reason))

    def pin(self, name: str, reason: str) -> None:
        """Record that a tensor must keep its shape."""
        self.obstacles.append((name, reason))

    def count(self, history: int, remark: str = "") -> None:
        """Let the obstacles whose bits are set in `history` take effect, with a `remark` added."""
        for index in _bits(history & ~self._counted) if remark else ():
            subject, reason = self.obstacles[index]
            self.obstacles[index] = subject, reason + remark
        self._counted |= history

    def pinned(self) -> dict[str, str]:
        """Return the tensors that must keep their shape, each with the first reason."""
        counted = (self.obstacles[index] for index in reversed(_bits(self._counted)))
        return {name: reason for name, reason in counted if isinstance(name, str)}

    def behind(self, history: int) -> np.ndarray:
        """Return the nodes that the obstacles in `history` concern."""
        subjects = [self.obstacles[index][0] for index in _bits(history)]
        names = {subject for subject in subjects if isinstance(subject, str)}
        nodes = [nodes for (name, _), (_, nodes) in self.axes.items() if name in names]
        return np.concatenate([[0], *nodes, *(s for s in subjects if not isinstance(s, str))])

    def suspect(self, nodes: np.ndarray, reason: str) -> None:
        """Record what to blame if splitting these nodes turns out to change the function."""
        self._suspects.append((np.unique(nodes), reason))

    def drift(self, nodes: np.ndarray, reason: str) -> None:
        """Record that splitting these nodes keeps the function but not the training path."""
        self._drifts.append((np.unique(nodes), reason))

    def units(self, layer: str, nodes: np.ndarray) -> Units:
        """Return all that is known about the units that `layer` writes as `nodes`."""
        same_unit = self._components(self._joins + self._normalisations)
        same_scale = self._components(self._joins)
        index = np.full(self.size, -1)
        index[same_unit[nodes]] = np.arange(len(nodes))
        unit = index[same_unit]
        degree = np.where(np.isin(same_scale, same_scale[self._unscaled]), 0, 1)

        def among(findings: Iterable[tuple[Any, str]]) -> list[tuple[set[int], str]]:
            return [(set(unit[f].tolist()), why) for f, why in findings if not isinstance(f, str)]

        axes, pinned = [], self.pinned()
        obstacles = among(self.obstacles[index] for index in _bits(self._counted))
        for (name, dim), (role, slices) in self.axes.items():
            if (unit[slices] >= 0).any():
                p = degree[slices]
                power = {Role.WRITES: p, Role.READS: 2 - p, Role.COPIED: 0 * p}[role]
                block = np.cumsum(np.diff(slices, prepend=-1) != 0)
                axes.append(Axis(name, dim, role, unit[slices], power, block))
                if name in pinned:
                    obstacles += among([(slices, pinned[name])])
                if (name, dim) in self.normed and not self.idle:
                    reason = f"next to a normalisation, the weight norm of {name!r} would change"
                    obstacles += among([(slices[power != 1], reason)])
        everything = set(range(len(nodes)))
        if not nodes.all():
            obstacles.append((everything, "it filters channels that no layer writes"))
        # An idle unit may take several rows, as where one layer writes both gates and values.
        if len(set(same_unit[nodes])) < len(nodes) and not self.idle:
            obstacles.append((everything, "the forward pass combines them with each other"))
        return Units(layer, len(nodes), axes, obstacles, among(self._drifts), among(self._suspects))

    def _components(self, edges: list[np.ndarray]) -> np.ndarray:
        rows, columns = np.concatenate(edges, axis=1)
        graph = coo_array((np.ones(len(rows)), (rows, columns)), shape=(self.size, self.size))
        return connected_components(graph, directed=False)[1]


def _bits(number: int) -> list[int]:
    return [index for index, bit in enumerate(reversed(bin(number))) if bit == "1"]
