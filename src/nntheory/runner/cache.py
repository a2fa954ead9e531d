"""Default runs, kept until something that they depend on changes."""

import json
from collections.abc import Sequence
from pathlib import Path

from nntheory.runner.batch import console, run_all
from nntheory.runner.files import write_whole
from nntheory.runner.fingerprint import cache_key
from nntheory.runner.notebooks import Notebook
from nntheory.runner.results import Run


def default_runs(
    notebooks: Sequence[Notebook],
    cache: Path,
    *,
    jobs: int | None = None,
    timeout: float | None = None,
) -> list[Run]:
    """Return each notebook's run with its defaults, running those that `cache` lacks."""
    keys = {notebook.name: cache_key(notebook, notebook.resolve()) for notebook in notebooks}
    by_name = {notebook.name: notebook for notebook in notebooks}
    runs = {}
    for notebook in notebooks:
        if run := _load(notebook, cache / f"{notebook.name}.json", keys[notebook.name]):
            runs[notebook.name] = run

    def keep(run: Run) -> None:
        name = run.notebook.name
        outputs = [cell["outputs"] for cell in run.notebook.code_cells]
        entry = {"key": keys[name], "outputs": outputs, "provenance": run.provenance}
        write_whole({cache / f"{name}.json": json.dumps(entry)})
        # As the cache will give it next time: without the metadata that the kernel added.
        runs[name] = Run(by_name[name].with_outputs(outputs), run.values, run.provenance)

    missing = [(n, n.resolve()) for n in notebooks if n.name not in runs]
    console.print(f"notebooks: {len(runs)} cached, {len(missing)} to run")
    run_all(missing, keep, jobs=jobs, timeout=timeout)
    return [runs[notebook.name] for notebook in notebooks]


def _load(notebook: Notebook, path: Path, key: str) -> Run | None:
    """Join stored outputs to today's prose. A missing or damaged entry is simply run again."""
    try:
        entry = json.loads(path.read_text(encoding="utf-8"))
        if entry["key"] != key:
            return None
        return Run(notebook.with_outputs(entry["outputs"]), notebook.resolve(), entry["provenance"])
    except (OSError, ValueError, KeyError, TypeError):
        return None
