"""Programs written against a release keep working, and what it stored still opens.

Each folder beside this file is named after a release's commit, and holds what that release wrote.
The sweep lacks its summary page and its copy of MathJax, which are large and are made again.
"""

import functools
import importlib
import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from nntheory.runner.results import read_results

HERE = Path(__file__).parent
today = runpy.run_path(str(HERE / "surface.py"))
each_release = pytest.mark.parametrize(
    "release", [path.parent for path in HERE.glob("*/surface.json")], ids=lambda path: path.name
)


def surface(release, part):
    return json.loads((release / "surface.json").read_text(encoding="utf-8"))[part]


def takes_the_same_calls(old, new):
    """Whether each call that fits the arguments `old` means the same with `new`."""

    def positional(arguments):
        return arguments[: next((i for i, a in enumerate(arguments) if a[0] == "*"), None)]

    def name(argument):
        return argument.partition("=")[0]

    in_order = list(map(name, positional(old)))
    kept = all(a in new or a in map(name, new) for a in old if a != "*")
    optional = all("=" in a or a[0] == "*" for a in new if a not in old)
    return kept and optional and list(map(name, positional(new)))[: len(in_order)] == in_order


@pytest.mark.parametrize(
    ("new", "same"),
    [
        ("x y=1 * z", True),
        ("x=0 y=1 w=2 * z v=3", True),
        ("x y=2 * z", False),
        ("x y * z", False),
        ("x * y=1 z", False),
        ("x w=2 y=1 * z", False),
        ("x y=1 * z w", False),
        ("u y=1 * z", False),
    ],
)
def test_the_comparison_tells_a_break_from_an_addition(new, same):
    assert takes_the_same_calls(["x", "y=1", "*", "z"], new.split()) == same


@each_release
def test_names_and_signatures_are_kept(release):
    broken = []
    for path, old in surface(release, "names").items():
        module, _, name = path.partition(":")
        *owners, last = name.split(".")
        try:
            owner = functools.reduce(getattr, owners, importlib.import_module(module))
            is_field = last in getattr(owner, "__dataclass_fields__", ())
            value = None if is_field else getattr(owner, last)
            if old is not None and not takes_the_same_calls(old, today["arguments"](value)):
                broken.append(f"{path}: {old} became {today['arguments'](value)}")
        except (ImportError, AttributeError, TypeError) as error:
            broken.append(f"{path}: {error}")
    assert not broken, "\n".join(broken)


@each_release
def test_flags_chapters_parameters_and_check_ids_are_kept(release):
    flags, chapters = today["flags"](), today["chapters"]()
    for command, old in surface(release, "flags").items():
        assert set(old) <= set(flags[command])
    for name, old in surface(release, "chapters").items():
        assert old["parameters"].items() <= chapters[name]["parameters"].items(), name
        assert set(old["presets"]) <= set(chapters[name]["presets"]), name
        assert set(old["checks"]) <= set(chapters[name]["checks"]), name


def nntheory(*words, book=""):
    command = [sys.executable, "-m", "nntheory", *map(str, words)]
    environment = os.environ | {"NNTHEORY_BOOK": str(book)}
    done = subprocess.run(command, capture_output=True, encoding="utf-8", env=environment)
    assert done.returncode == 0, done.stderr
    return done.stdout


@each_release
def test_stored_results_open_whole(release, tmp_path):
    stored = json.loads((release / "results.json").read_text(encoding="utf-8"))
    assert read_results(release / "results.json") == stored
    shown = nntheory("compare", release / "results.json", "book", "--out", tmp_path)
    assert stored["checks"] and all(c["text"]["measured"] in shown for c in stored["checks"])


@each_release
def test_a_stored_sweep_is_taken_up_and_its_runs_are_kept(release, tmp_path):
    folder, book = shutil.copytree(release / "sweep", tmp_path / "sweep"), tmp_path / "book"
    (book / "notebooks/toy").mkdir(parents=True)
    shutil.copy(release / "toy.ipynb", book / "notebooks/toy/one.ipynb")
    runs = sorted(folder.glob("runs/*"))
    before = {path: path.read_bytes() for run in runs for path in run.iterdir()}

    shown = nntheory("compare", *runs, "--out", tmp_path / "compared", book=book)
    assert "holds" in shown and "fails" in shown
    nntheory("sweep", "toy/one", "-g", "rate", "0.5", "--out", folder, book=book)
    assert len(before) == 6 and all(path.read_bytes() == data for path, data in before.items())
