"""The folder that one run leaves: the executed notebook, its page and its results."""

import os
from pathlib import Path

from nntheory.runner.errors import BadInput
from nntheory.runner.files import strict_json, write_whole
from nntheory.runner.page import run_page
from nntheory.runner.prose import with_true_prose
from nntheory.runner.results import Run, read_results

RESULTS, NOTEBOOK, PAGE = "results.json", "notebook.ipynb", "index.html"


def check_writable(folder: Path) -> None:
    """Raise `BadInput` unless `folder` is a folder that can be written, or could be made."""
    existing = next(p for p in (folder, *folder.absolute().parents) if os.path.lexists(p))
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise BadInput(f"cannot write to {folder}: {existing} is not a writable folder")


def check_run_folder(folder: Path) -> None:
    """Raise `BadInput` if writing a run to `folder` would replace a file that is not ours."""
    check_writable(folder)
    taken = [name for name in (RESULTS, NOTEBOOK, PAGE) if (folder / name).exists()]
    if taken:
        try:
            read_results(folder / RESULTS)
        except BadInput:
            message = f"{folder / taken[0]} is not from an earlier run; choose another --out"
            raise BadInput(message) from None


def write_run(run: Run, folder: Path, mathjax_url: str | None = None) -> None:
    write_whole(
        {
            folder / RESULTS: strict_json(run.results),
            folder / NOTEBOOK: with_true_prose(run).as_text(),
            folder / PAGE: run_page(run, mathjax_url),
        }
    )
