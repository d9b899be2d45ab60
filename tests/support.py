"""What several test files share. One problem and one grid mean one compilation."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import oracle_sim as osim

ROOT = Path(__file__).parents[1]
RAMP = osim.Problem(osim.families.example3(), osim.kernels.Delta(), osim.losses.Ramp())
GRID = {"n": [30, 100], "lam": [0.01, 0.1], "R": [1, 2], "replicates": 5000}
OVERRIDES = ["distribution=example3", *(f"{key}={value}".replace(" ", "") for key, value in GRID.items())]


def slow(*values):
    """One case of a test, left to the slow set."""
    return pytest.param(*values, marks=pytest.mark.slow)


def zero_one(distribution):
    return osim.Problem(distribution, osim.kernels.Delta(), osim.losses.ZeroOne())


def simulate(out, problem=RAMP, **changes):
    return osim.simulate(problem, **GRID | changes, out=out, figures=False)


def assert_same_in_either_form(first, second):
    """Which of two samples that tie for an extreme is named can turn on the last bit."""
    located = first.summary.filter(like="_replicate").columns
    assert_same(*(replace(x, summary=x.summary.drop(columns=located)) for x in (first, second)), 1e-11)


def assert_same(first, second, tolerance=1e-12):
    assert not first.partial
    assert not second.partial
    for tables in zip(first.tables, second.tables, strict=True):
        pd.testing.assert_frame_equal(*tables, rtol=tolerance, atol=tolerance)


def start(command, *arguments, cwd, **environment):
    line = [Path(sys.executable).with_name(command), *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(line, cwd=cwd, env=os.environ | environment, encoding="utf-8", **pipes)


def run(command, *arguments, cwd, **environment):
    """The installed command's output. It must succeed."""
    process = start(command, *arguments, cwd=cwd, **environment)
    out, errors = process.communicate()
    assert process.returncode == 0, errors
    return out
