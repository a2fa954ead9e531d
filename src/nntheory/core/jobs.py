"""A long experiment as separate jobs, so that its record can resume, or be made on a cluster."""

import hashlib
import os
import pickle
import time
import uuid
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import closing
from dataclasses import astuple, is_dataclass
from functools import cache
from numbers import Number
from pathlib import Path, PurePath
from typing import Any, TypeVar

from nntheory.core.progress import track
from nntheory.core.sources import PACKAGE

Result = TypeVar("Result")
_Finished = Generator[tuple[Path, tuple[Any, float]], None, None]  # each result with its seconds

# `nntheory record` sets both variables, and adds the seconds in the ledger to the record's cost.
FOLDER_VARIABLE = "NNTHEORY_JOBS"
SCHEDULER_VARIABLE = "NNTHEORY_SCHEDULER"
LEDGER = "seconds-elsewhere.txt"
_accounted_for: set[Path] = set()


def run_each(
    function: Callable[..., Result], tasks: Iterable[tuple[Any, ...]], label: str
) -> list[Result]:
    """Return `function(*task)` for each task, in order.

    Under `nntheory record` each result is stored as it comes, and is not computed twice. So the
    function stands at the top level of a module, and its result depends on its arguments alone.
    These are numbers, texts, and tuples or frozen dataclasses of them.

    >>> run_each(pow, [(2, 3), (3, 2)], "power")
    [8, 9]
    """
    tasks = list(tasks)
    for task in tasks:
        _require_plain(task)
    if not (folder := os.environ.get(FOLDER_VARIABLE)):
        return [function(*task) for task in track(tasks, label)]
    name = f"{function.__module__}.{function.__qualname__}"
    paths = [Path(folder, f"{_digest((name, task))}.pickle") for task in tasks]
    due = {path: task for path, task in zip(paths, tasks, strict=True) if not path.exists()}
    address = os.environ.get(SCHEDULER_VARIABLE)
    with closing(_on_cluster(function, due, address) if address else _here(function, due)) as done:
        for _ in track(due, label):
            path, outcome = next(done)
            draft = path.with_suffix(f".{uuid.uuid4().hex}.part")
            draft.write_bytes(pickle.dumps(outcome))
            draft.replace(path)
    outcomes = [pickle.loads(path.read_bytes()) for path in paths]
    with Path(folder, LEDGER).open("a") as ledger:
        for path, (_, seconds) in zip(paths, outcomes, strict=True):
            if path not in _accounted_for:
                _accounted_for.add(path)
                print(seconds, file=ledger)
    return [result for result, _ in outcomes]


def _require_plain(value: object) -> None:
    """A job is known by its arguments as text, which for an array or a model is not the whole."""
    if is_dataclass(value) and not isinstance(value, type):
        value = astuple(value)
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, tuple | list):
        for part in value:
            _require_plain(part)
    elif not isinstance(value, Number | str | PurePath | None):
        raise ValueError(f"a job takes numbers and texts, not a {type(value).__name__}")


def _here(function: Callable[..., Any], due: Mapping[Path, tuple[Any, ...]]) -> _Finished:
    _accounted_for.update(due)  # the kernel's own time includes these
    for path, task in due.items():
        yield path, _timed(function, task)


def _on_cluster(
    function: Callable[..., Any], due: Mapping[Path, tuple[Any, ...]], address: str
) -> _Finished:
    from distributed import Client, as_completed

    with Client(address, set_as_default=False) as client:
        paths = {
            client.submit(_on_worker, _library_digest(), function, task, pure=False): path
            for path, task in due.items()
        }
        for future in as_completed(paths, loop=client.loop):
            yield paths[future], future.result()


def _on_worker(library: str, function: Callable[..., Any], task: tuple[Any, ...]) -> Any:
    from distributed import get_worker

    worker = get_worker()
    if library != _library_digest():
        raise ValueError(f"worker {worker.address} has other code; install the same commit there")
    if worker.state.nthreads > 1:  # jobs that share a process would share torch's generator
        raise ValueError(f"worker {worker.address} has several threads; start it with --nthreads 1")
    return _timed(function, task)


def _timed(function: Callable[..., Result], task: tuple[Any, ...]) -> tuple[Result, float]:
    start = time.process_time()
    return function(*task), time.process_time() - start


@cache
def _library_digest() -> str:
    modules = sorted(PACKAGE.rglob("[!.]*.py"), key=Path.as_posix)
    return _digest([path.read_text("utf-8") for path in modules])


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]
