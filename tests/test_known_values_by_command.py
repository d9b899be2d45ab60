"""Inputs that are easy to get wrong, through the installed commands."""

import re

import numpy as np
import pytest
from support import run, slow

import oracle_sim as osim


def simulated(folder, *overrides):
    run("oracle-sim", *overrides, "n=20", "lam=0.1", "replicates=1", "figures=false", "out=run", cwd=folder)
    return folder / "run"


@pytest.mark.slow
def test_margin_loss_after_ramp_loss(tmp_path):
    sweep = simulated(tmp_path, "-m", "distribution=example3", "R=1.5", "loss=ramp,margin")
    results = [osim.load(x.parent) for x in sweep.glob("*/manifest.json")]
    oracles = {x.problem.loss.name: x.summary.oracle[0] for x in results}
    assert oracles == pytest.approx({"ramp": 0.52975, "margin": 0.59})


@pytest.mark.parametrize(("m", "bandwidth"), [slow(8, 4), (12, 2)])
def test_margin_loss_under_a_smooth_kernel(tmp_path, m, bandwidth):
    """Scores of 1 and 1 - 1e-70 in turn reach 0.2, which is the total variation."""
    points = [f"distribution.points={np.linspace(0, 1, m).tolist()}", f"distribution.counts={[[1, 1]] * m}"]
    problem = ["distribution=counts", *points, "kernel=gaussian", f"kernel.bandwidth={bandwidth}"]
    sample = [f"counts={[[10, 18], [10, 2]] * (m // 2)}", "lam=0.1", "R=2"]
    text = run("oracle-explain", *problem, "loss=margin", *sample, cwd=tmp_path)
    found, gap = float(re.search(r"\| = (\S+), at", text)[1]), re.search(r"off by (\S+)\. ", text)
    assert found <= 0.2 <= found + (float(gap[1]) if gap else 0)


@pytest.mark.parametrize("gram", ["[[0.111111,0.333333],[0.333333,1]]", slow("single.npy")])
def test_rounding_gives_a_gram_matrix_no_rank(tmp_path, gram):
    np.save(tmp_path / "single.npy", np.float32([[1 / 9, 1 / 3], [1 / 3, 1]]))
    points = ["distribution=counts", "distribution.points=[0,1]", "distribution.counts=[[1,0],[0,1]]"]
    folder = simulated(tmp_path, *points, "kernel=precomputed", f"kernel.gram={gram}", "loss=zero_one", "R=1")
    assert osim.load(folder).summary.oracle[0] == pytest.approx(0.5)


def test_each_row_of_a_gram_matrix_goes_with_its_own_point(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n3,yes\n1,no\n2,no\n")
    (tmp_path / "k.csv").write_text("9,3,6\n3,1,2\n6,2,4\n")
    table = ["distribution=table", "distribution.path=t.csv", "distribution.label=y"]
    folder = simulated(tmp_path, *table, "kernel=precomputed", "kernel.gram=k.csv", "loss=zero_one", "R=1")
    assert osim.load(folder).problem.gram == pytest.approx(np.outer([1, 2, 3], [1, 2, 3]))


def test_bounds_with_one_name_and_a_single_weighted_replicate(tmp_path):
    for file, name, value in (("one", "b", 0.1), ("two", "b", 0.2), ("three", "b_2", 0.3)):
        (tmp_path / f"{file}.py").write_text(f"def {name}(n, delta, S, problem): return {value}")
    bounds = "bounds=[one.py:b,two.py:b,three.py:b_2]"
    result = osim.load(simulated(tmp_path, "distribution=example3", "R=1", "method=rare_event", bounds))
    assert sorted(result.coverage.groupby("bound").epsilon.first()) == [0.1, 0.2, 0.3]
    assert result.summary.filter(like="_mcse").isna().all(axis=None)
