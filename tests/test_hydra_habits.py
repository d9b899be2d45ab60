"""The commands, used as people use any Hydra program."""

import pytest
from support import run, slow, start, zero_one

import oracle_sim as osim

CELL = ["n=30", "lam=0.1", "R=1", "replicates=500", "figures=false", "loss=zero_one"]
SMALL = ["distribution=example3", *CELL]


def test_a_key_goes_to_the_swept_options_that_have_it(tmp_path):
    run(
        "oracle-sim",
        "-m",
        *SMALL,
        "kernel=glob([gauss*,delta])",
        "kernel.bandwidth=2",
        "out=sweep",
        cwd=tmp_path,
    )
    kernels = {osim.load(path.parent).problem.kernel for path in tmp_path.glob("sweep/*/manifest.json")}
    assert kernels == {osim.kernels.Gaussian(2), osim.kernels.Delta()}


@pytest.mark.parametrize(
    ("settings", "place"),
    [
        slow(["hydra.run.dir=mine"], "mine"),
        (["hydra.run.dir=mine", "hydra.job.chdir=true"], "mine"),
        slow(["-m", "hydra.sweep.dir=mine", "hydra.job.chdir=true"], "mine/*"),
        (["-m", "hydra.sweep.dir=mine", "hydra.sweep.subdir=job${hydra.job.num}"], "mine/job0"),
        (["-m", "out=mine", "hydra.job.chdir=true"], "mine/*"),
    ],
)
def test_hydras_folders_hold_the_results_and_inputs_are_found(tmp_path, settings, place):
    (tmp_path / "t.csv").write_text("x,y\n0,1\n0,0\n1,1\n2,0\n")
    (tmp_path / "own.py").write_text("half = lambda *_: 0.5\n")
    inputs = ["distribution=table", "distribution.path=t.csv", "distribution.label=y", "bounds=[own.py:half]"]
    run("oracle-sim", *settings, *inputs, *CELL, cwd=tmp_path)
    (found,) = tmp_path.rglob("summary.csv")
    assert list(tmp_path.glob(f"{place}/summary.csv")) == [found]
    assert osim.load(found.parent).coverage.bound[0] == "half"


def test_a_repaired_sweep_loses_its_partial_mark(tmp_path):
    start("oracle-sim", "-m", *SMALL, "n=30,-5", "out=sweep", cwd=tmp_path).communicate()
    assert osim.load(tmp_path / "sweep").partial
    run("oracle-sim", "-m", *SMALL, "n=70", "lam=0.2", "out=sweep", cwd=tmp_path)  # another sweep
    assert osim.load(tmp_path / "sweep").partial
    run("oracle-sim", "-m", *SMALL, "n=30,50", "out=sweep", cwd=tmp_path)
    assert not osim.load(tmp_path / "sweep").summary.partial.any()


def test_runs_are_found_behind_symbolic_links(tmp_path):
    problem = zero_one(osim.families.example3())
    (tmp_path / "paper").mkdir()
    for n in (30, 50):
        osim.simulate(problem, n, 0.1, 1, replicates=500, out=tmp_path / f"scratch/{n}", figures=False)
        (tmp_path / f"paper/{n}").symlink_to(tmp_path / f"scratch/{n}")
    (tmp_path / "paper/loop").symlink_to(tmp_path / "paper")
    assert osim.load(tmp_path / "paper").summary.n.tolist() == [30, 50]


@pytest.mark.parametrize("full", ["0", "1"])
def test_an_unexpected_error_is_not_cut_to_one_line(tmp_path, full):
    (tmp_path / "own.py").write_text(
        "import oracle_sim\n"
        "class Faulty(oracle_sim.bounds.Hoeffding):\n"
        "    def objection(self, problem):\n"
        "        return int('x')\n"
    )
    process = start("oracle-sim", *SMALL, "bounds=[own.py:Faulty]", cwd=tmp_path, HYDRA_FULL_ERROR=full)
    errors = process.communicate()[1]
    assert process.returncode == 1
    assert 'own.py", line 4' in errors
    assert "ValueError: invalid literal" in errors
    assert (
        ("Traceback (most recent call last)" in errors) == (full == "1") != ("HYDRA_FULL_ERROR=1" in errors)
    )
