"""What an object refers to, through attributes, containers and the variables of functions."""

import dis
import gc
import io
import logging
import sys
import threading
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import Enum
from functools import cache
from types import (
    BuiltinMethodType,
    CodeType,
    FrameType,
    FunctionType,
    GeneratorType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np
import torch

_ATOMS = (
    *(str, bytes, int, float, complex, type(None), range, slice, np.generic, Enum),
    *(type, CodeType, weakref.ref, torch.dtype, torch.device),
)
# These belong to the process, not to a model: a copy shares them.
HANDLES = (
    *(ModuleType, FrameType, GeneratorType, io.IOBase, logging.Logger, threading.Thread),
    *(type(threading.Lock()), type(threading.RLock())),
)
_LIBRARIES = {"torch", "numpy", *sys.stdlib_module_names}


class Graph:
    """The objects that `roots` lead to, by id, and for each those that refer to it."""

    def __init__(self, roots: Iterable[Any], *, into_functions: bool) -> None:
        self.objects: dict[int, Any] = {id(root): root for root in roots}
        self.parents: dict[int, list[int]] = defaultdict(list)
        pending = list(self.objects.values())
        while pending:
            parent = pending.pop()
            if not into_functions and type(parent) in (FunctionType, BuiltinMethodType):
                continue
            for child in _referents(parent):
                if issubclass(type(child), _ATOMS):
                    continue
                self.parents[id(child)].append(id(parent))
                if id(child) not in self.objects:
                    self.objects[id(child)] = child
                    pending.append(child)

    def leading_to(self, targets: Iterable[int]) -> set[int]:
        """Return `targets` and every object from which one of them can be reached."""
        found = set(targets)
        pending = list(found)
        while pending:
            new = set(self.parents.get(pending.pop(), ())) - found
            found |= new
            pending += new
        return found


def _referents(value: Any) -> list[Any]:
    kind = type(value)
    if issubclass(kind, HANDLES) or (kind is dict and "__builtins__" in value):
        return []
    if kind is FunctionType:
        held = [value.__defaults__, value.__kwdefaults__, *vars(value).values()]
        return [*held, *(value.__closure__ or ()), *used_globals(value).values()]
    if kind is BuiltinMethodType:
        return [value.__self__]
    if kind is MethodType:
        return [value.__self__, value.__func__]
    if issubclass(kind, torch.Tensor):
        return list(vars(value).values())
    return gc.get_referents(value)


def used_globals(function: FunctionType) -> dict[str, Any]:
    """Return the global variables that a user's function reads."""
    found: dict[str, Any] = {}
    if str(function.__globals__.get("__name__")).partition(".")[0] not in _LIBRARIES:
        for name in _global_names(function.__code__):
            with suppress(KeyError):
                found[name] = function.__globals__[name]
    return found


@cache
def _global_names(code: CodeType) -> frozenset[str]:
    def names(code: CodeType) -> Iterator[str]:
        yield from (i.argval for i in dis.get_instructions(code) if i.opname == "LOAD_GLOBAL")
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                yield from names(constant)

    return frozenset(names(code))
