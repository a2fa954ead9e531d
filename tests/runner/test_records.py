"""Long records: their jobs outlive a kill and run on a cluster, and their numbers can be drawn."""

import json
import time
from pathlib import Path

import pytest

from nntheory import report
from nntheory.runner.fingerprint import cache_key, code_fingerprint
from nntheory.runner.notebooks import find_notebook

JOBS = """\
import os, time
from pathlib import Path
from nntheory import report
from nntheory.core.jobs import run_each

def square(number, folder):
    with Path(folder, "started").open("a") as log:
        print(number, os.getpid(), file=log)
    while number == 2 and Path(folder, "hold").exists():
        time.sleep(0.05)
    return number**2

report.keep("squares", run_each(square, [(number, label) for number in range(4)], "square"))"""


@pytest.fixture
def started(book, tmp_path, monkeypatch):
    """Give the book a chapter of four jobs, and return a call that lists those begun so far."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    book.add("toy/long", JOBS)
    (book.root / "book/records").mkdir(parents=True)
    plan = {"toy/long": {"label": str(tmp_path)}}
    (book.root / "book/records/paper.yml").write_text(json.dumps(plan))
    (log := tmp_path / "started").touch()
    return lambda: [tuple(map(int, line.split())) for line in log.read_text().splitlines()]


def test_a_killed_record_resumes_where_it_stood(started, cli, tmp_path):
    (tmp_path / "hold").touch()
    with cli.start("record", "paper") as process:
        while len(started()) < 3:
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.05)
        process.kill()
    assert not report.recorded("toy/long")

    (tmp_path / "hold").unlink()
    done = cli("record", "paper")
    assert "resumes with 2 jobs done" in done.stderr
    assert [number for number, _ in started()] == [0, 1, 2, 2, 3]
    record = report.recorded("toy/long")
    assert (record.kept, record.parameters["steps"]) == ({"squares": [0, 1, 4, 9]}, 1000)
    assert not list((tmp_path / "cache").rglob("*.pickle"))


def test_a_records_jobs_run_on_a_cluster(started, cli, cluster):
    worker = cluster.add_worker()
    done = cli("record", "paper", "--scheduler", cluster.address)
    assert done.returncode == 0, done.stderr
    assert sorted(started()) == [(number, worker.pid) for number in range(4)]
    assert report.recorded("toy/long").kept == {"squares": [0, 1, 4, 9]}


def test_what_is_kept_counts_as_code_and_what_is_drawn_does_not(book):
    def fingerprint(kept, drawn):
        cell = f"report.keep('x', {kept})\nreport.glue('y', report.recorded('toy/one').{drawn})"
        book.add("toy/one", "from nntheory import report", cell)
        return code_fingerprint(find_notebook("toy/one"))

    assert fingerprint(1, "kept") == fingerprint(1, "checks") != fingerprint(2, "kept")


def test_a_new_record_reruns_the_chapter_that_draws_it_and_no_other(book):
    book.add("toy/one", "from nntheory import report\nreport.recorded('toy/one')")
    book.add("toy/two")

    def keys():
        return [cache_key(find_notebook(name), {}) for name in ("toy/one", "toy/two")]

    before = keys()
    (records := Path(book.root, "book/records/paper/toy")).mkdir(parents=True)
    for name in ("one", "two"):
        (records / f"{name}.json").write_text("{}")
    assert [old == new for old, new in zip(before, keys(), strict=True)] == [False, True]
