from dataclasses import dataclass

import numpy as np
import pytest

from nntheory.core import jobs

calls = []


def halve(number):
    calls.append(number)
    if number == "stop":
        raise KeyboardInterrupt
    return number / 2


def double(number):
    return 2 * number


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv(jobs.FOLDER_VARIABLE, str(tmp_path))
    calls.clear()
    return tmp_path


def test_without_a_store_every_job_runs_each_time():
    calls.clear()
    assert jobs.run_each(halve, [(2,), (2,)], "job") == [1, 1]
    assert calls == [2, 2]


def test_an_interrupted_run_repeats_no_finished_job(store):
    with pytest.raises(KeyboardInterrupt):
        jobs.run_each(halve, [(2,), (4,), ("stop",), (8,)], "job")
    calls.clear()
    assert jobs.run_each(halve, [(8,), (4,), (2,), (8,)], "job") == [4, 2, 1, 4]
    assert calls == [8]


def test_two_functions_do_not_share_results(store):
    assert jobs.run_each(halve, [(4,)], "job") == [2]
    assert jobs.run_each(double, [(4,)], "job") == [8]


def test_the_ledger_counts_a_job_of_an_earlier_process_once(store, monkeypatch):
    jobs.run_each(halve, [(2,), (4,)], "job")
    assert not (store / jobs.LEDGER).read_text()
    monkeypatch.setattr(jobs, "_accounted_for", set())
    for _ in range(2):
        jobs.run_each(halve, [(2,), (4,), (6,)], "job")
    assert len((store / jobs.LEDGER).read_text().split()) == 2


def test_an_argument_that_prints_in_short_is_refused():
    @dataclass(frozen=True)
    class Setting:
        data: object

    with pytest.raises(ValueError, match="not a ndarray"):
        jobs.run_each(halve, [(Setting(np.zeros(10_000)),)], "job")
