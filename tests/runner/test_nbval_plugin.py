"""Strict nbval fails when a verdict changes, and not when a last digit does."""

import re
import subprocess
import sys

from nntheory.runner.notebooks import all_notebooks
from nntheory.runner.stored import refresh

HOLDS, STRADDLES, FAILS = "Estimate(0.5, 0.4, 0.6)", "Estimate(1, 0, 2)", "Estimate(3, 2, 4)"
CASES = [  # evidence, the stored measurement, the new one, what nbval says
    ("numerical", "0.123", "0.124", "PASSED"),
    ("numerical", "0.123", "1.5", "FAILED"),
    ("numerical", "0.123", "float('nan')", "FAILED"),
    ("statistical", HOLDS, STRADDLES, "PASSED"),
    ("statistical", STRADDLES, FAILS, "PASSED"),
    ("statistical", HOLDS, FAILS, "FAILED"),
    ("statistical", FAILS, HOLDS, "FAILED"),
]
IMPORTS = """\
import os
from nntheory import report
from nntheory.core.statistics import Estimate"""
CELL = """\
value = {new} if "LATER" in os.environ else {stored}
report.glue("value", value)
report.table([dict(value=value)], caption=str(value))
report.check(
    "toy.case.{number}", claim="Small.", source=report.ours("a toy"), evidence="{evidence}",
    quantity="value", measured=value, criterion=report.at_most(1), control=("large", 5),
)"""


def test_nbval_compares_verdicts_and_not_digits(book, monkeypatch):
    cells = [
        CELL.format(number=number, evidence=evidence, stored=stored, new=new)
        for number, (evidence, stored, new, _) in enumerate(CASES)
    ]
    path = book.add("toy/one", IMPORTS, "1 + 1;  # hidden", *cells)
    refresh(all_notebooks())
    monkeypatch.setenv("LATER", "1")
    options = ["-v", "--nbval", "--nbval-current-env", "-p", "nntheory.runner.nbval_plugin"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options, path], capture_output=True, text=True
    )
    outcomes = re.findall(r"Cell \d+ (PASSED|FAILED)", done.stdout)
    assert outcomes == ["PASSED", "PASSED", "PASSED", *(case[-1] for case in CASES)], done.stdout
