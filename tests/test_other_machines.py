"""What a reader meets on a machine unlike ours."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from nntheory.core.sources import book_root


def on_a_windows_console(*words):
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    command = [sys.executable, "-m", "nntheory", *words]
    return subprocess.run(command, env=environment, capture_output=True, encoding="cp1252")


@pytest.mark.parametrize("words", [["list", "embedding/beyond"], ["list", "kgi/knots"], ["list"]])
def test_output_survives_a_console_without_greek(words):
    done = on_a_windows_console(*words)
    assert done.returncode == 0 and words[-1].replace("list", "kgi/") in done.stdout, done.stderr


def test_json_loses_nothing_on_such_a_console():
    [listed] = json.loads(on_a_windows_console("list", "embedding/beyond", "--json").stdout)
    with pytest.raises(UnicodeEncodeError):
        json.dumps(listed, ensure_ascii=False).encode("cp1252")


@pytest.mark.skipif(not shutil.which("make"), reason="this machine has no make")
def test_make_gives_the_way_out_when_a_pinned_version_has_no_wheel(tmp_path):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(book_root() / name, tmp_path)
    (pip := tmp_path / ".venv/bin/pip").parent.mkdir(parents=True)
    pip.write_text('#!/bin/sh\necho "$@"\nexit 1')
    pip.chmod(0o755)

    def make(*words):
        command = ["make", "book", "PYTHON=true", *words]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    done = make()
    assert "--only-binary :all: -c constraints.txt" in done.stdout  # so nothing starts to compile
    assert done.returncode and "make book PINS=" in done.stderr
    assert not (tmp_path / ".venv/.ready").exists()
    assert "constraints.txt" not in make("PINS=").stdout
