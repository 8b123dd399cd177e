"""Shapes and dtypes, judged by real torch on a small share of the benchmarks."""

import subprocess
import sys

import pytest

from tests.support.paths import ROOT


def run(benchmark, *arguments):
    command = [sys.executable, str(ROOT / "benchmarks" / benchmark), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.usefixtures("torch_runner")
def test_no_answer_differs_from_torchs():
    rows = [line.strip("| ").split(" | ") for line in run("shape_rules.py").splitlines() if "sampl" in line]
    assert [(int(row[1]) > 5000, row[-1]) for row in rows] == [(True, "0")] * 2


@pytest.mark.usefixtures("torch_runner")
def test_random_programs_are_reported_only_where_they_raise():
    lines = run("shape_programs.py", "--count", "300", "--jobs", "1").splitlines()
    quiet, false, found, missed = (int(line.split()[0]) for line in lines)
    assert quiet > 100 and not false and found > 20 * missed
