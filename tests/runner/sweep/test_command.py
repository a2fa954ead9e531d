"""`nntheory sweep` on this machine, with real kernels."""

import json
import signal
from pathlib import Path

import pytest

OUT = Path("sweeps/toy/gated")


def statuses():
    return [run["status"] for run in json.loads((OUT / "sweep.json").read_text())["runs"]]


def test_a_sweep_writes_each_run_and_one_table(book, cli, table):
    book.add("toy/rate")
    Path("given.yml").write_text("label: mine\nrate: 9\n")
    options = ("-f", "given.yml", "--preset", "paper", "--jobs", "2", "--out", "out")
    done = cli("sweep", "toy/rate", "-g", "rate", "0.25,2", *options)
    assert done.returncode == 0, done.stderr
    assert "[2/2]" in done.stderr
    rows = table("out")
    assert [(r["rate"], r["measured"], r["verdict"], r["label"], r["steps"]) for r in rows] == [
        ("0.25", "0.25", "holds", "mine", "1000"),
        ("2.0", "2.0", "fails", "mine", "1000"),
    ]
    run = Path("out", rows[1]["run"])
    assert json.loads((run / "results.json").read_text())["parameters"]["rate"] == 2
    assert "../../mathjax.js" in (run / "index.html").read_text("utf-8")
    assert (run / "../../mathjax.js").is_file()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-g", "seed", "0,-1"], "seed must be in"),
        (["-g", "seed", "0", "-p", "seed", "1"], "given twice"),
        (["-g", "seed", "0", "--jobs", "2", "--scheduler", "tcp://127.0.0.1:0"], "either --jobs"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(gate, cli, words, message):
    done = cli(*gate.command, *words)
    assert done.returncode == 2
    assert message in done.stderr and done.stderr.count("\n") == 1
    assert not list(Path().iterdir())


def test_a_failed_run_is_listed_and_stops_no_other(gate, cli, table):
    done = cli(*gate.command, "-g", "seed", "13,1", "--jobs", "1")
    assert done.returncode == 1
    assert "seed=13: toy/gated failed in code cell 2" in done.stderr and "unlucky" in done.stderr
    assert statuses() == ["failed", "done"]
    assert [row["seed"] for row in table(OUT)] == ["1"]


def test_the_timeout_bounds_each_run(gate, cli):
    gate.hold(0, 1)
    done = cli(*gate.command, "-g", "seed", "0,1", "--timeout", "0.2", "--jobs", "1")
    assert done.returncode == 1
    assert done.stderr.count("out of time") == 2


def test_after_ctrl_c_and_a_kill_the_same_command_does_what_is_missing(gate, cli, table):
    command = (*gate.command, "-g", "seed", "0,1,2", "--jobs", "1")
    for held, how, status in ((1, signal.SIGINT, 130), (2, signal.SIGKILL, -signal.SIGKILL)):
        gate.hold(held)
        with cli.start(*command) as process:
            try:
                kernel = gate.kernel(held)
                gate.wait_until(lambda n=held: len(list(OUT.glob("runs/*/index.html"))) == n)

                second = cli(*command)
                assert second.returncode == 2 and "another sweep is writing" in second.stderr
            finally:
                process.send_signal(how)
            assert process.wait(300) == status
        gate.wait_for_end(kernel)
        assert statuses()[-1] == "missing"
        gate.release()

    done = cli(*command)
    assert done.returncode == 0 and "2 done, 1 to run" in done.stderr
    assert [len(gate.kernels(seed)) for seed in range(3)] == [1, 2, 2]
    assert [row["measured"] for row in table(OUT)] == ["0", "1", "2"]
