"""Running several notebooks side by side, with progress shown."""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from nntheory.runner.errors import RunFailed
from nntheory.runner.execution import execute
from nntheory.runner.notebooks import Notebook
from nntheory.runner.results import Run

# Progress goes to standard error. Markup is off, so that users' text stays text.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def default_jobs() -> int:
    """The number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def progress_bars() -> Progress:
    """Bars on a terminal; elsewhere only the lines that are printed through `console`."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )


def run_all(
    requests: Sequence[tuple[Notebook, Mapping[str, Any]]],
    keep: Callable[[Run], None],
    *,
    jobs: int | None = None,
    timeout: float | None = None,
    one_thread: bool = True,
) -> None:
    """Run each notebook with its values, and hand each run to `keep` as it finishes.

    A failure does not stop the others: `RunFailed` lists all failures at the end.
    """
    stop, failures = threading.Event(), []

    def run_one(notebook: Notebook, values: Mapping[str, Any]) -> Run:
        console.print(f"running {notebook.name}")
        bar = bars.add_task(notebook.name, total=len(notebook.code_cells))
        try:
            return execute(
                notebook,
                values,
                one_thread=one_thread,
                timeout=timeout,
                stop=stop,
                progress=lambda cells: bars.update(bar, completed=cells),
            )
        finally:
            bars.remove_task(bar)

    with progress_bars() as bars:
        pool = ThreadPoolExecutor(jobs or default_jobs())
        try:
            futures = [pool.submit(run_one, *request) for request in requests]
            for done, future in enumerate(as_completed(futures), 1):
                try:
                    keep(run := future.result())
                except RunFailed as failure:
                    failures.append(str(failure))
                    continue
                seconds = run.provenance["seconds"]
                console.print(f"[{done}/{len(futures)}] {run.notebook.name} took {seconds:.0f} s")
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)
    if failures:
        raise RunFailed("\n".join(failures))
