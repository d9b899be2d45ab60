"""The installed commands, run from an empty folder."""

import inspect
import json

import jax
import pandas as pd
import pytest
from hydra import compose, initialize_config_module
from support import GRID, OVERRIDES, RAMP, ROOT, assert_same, run, start

import oracle_sim as osim
from oracle_sim.cli import config

SWEEP = ["distribution=example3", "n=30,100", "lam=0.01,0.1", "R=[1,2]", "replicates=5e3", "figures=false"]


def refusal(*arguments, cwd, command="oracle-sim"):
    process = start(command, *arguments, cwd=cwd)
    errors = process.communicate()[1]
    assert process.returncode == 1
    assert len(errors.splitlines()) == 1, errors
    return errors


def test_a_run_and_its_folder(tmp_path):
    out = run("oracle-sim", *OVERRIDES, "per_replicate=3", cwd=tmp_path)
    (folder,) = tmp_path.glob("runs/*/*")
    assert [path.name for path in tmp_path.iterdir()] == ["runs"]
    for words in ("3 points, positive share 0.64", "Device", "diagonal", "vacuous", folder.name):
        assert words in out
    result = osim.load(folder)
    assert_same(result, osim.simulate(RAMP, **GRID))
    pd.testing.assert_frame_equal(pd.read_csv(folder / "summary.csv"), result.summary, check_dtype=False)
    assert len(pd.read_csv(folder / "replicates.csv")) == 3 * 8
    assert {path.suffix for path in folder.glob("figures/coverage.*")} == {".pdf", ".png"}
    manifest = json.loads((folder / "manifest.json").read_text())
    assert [manifest[key] for key in ("format_version", "solver")] == [4, "diagonal"]
    assert manifest["config"]["R"] == [1, 2]
    assert manifest["problem"]["distribution"]["probabilities"][0] == [0.05, 0.45]
    tightest = run("oracle-explain", f"run={folder}", cwd=tmp_path)
    assert f"slack {result.summary.slack_min.min():.6g}" in tightest
    assert "seed is 0 there and 1 here" in refusal(*OVERRIDES, "seed=1", f"out={folder}", cwd=tmp_path)


@pytest.mark.slow
def test_a_multirun_joins_to_the_same_numbers(tmp_path):
    run("oracle-sim", "-m", *SWEEP, "out=sweep", cwd=tmp_path)
    assert len(list(tmp_path.glob("sweep/*/manifest.json"))) == 4
    run("oracle-report", "sweep", cwd=tmp_path)
    whole = osim.simulate(RAMP, **GRID)
    assert_same(osim.load(tmp_path / "sweep"), whole)
    pd.testing.assert_frame_equal(
        pd.read_csv(tmp_path / "sweep/coverage.csv"), whole.coverage, check_dtype=False
    )
    assert (tmp_path / "sweep/figures/deviation.pdf").exists()


@pytest.mark.slow
def test_studies_are_reported_side_by_side(tmp_path):
    for seed in (0, 1):
        osim.simulate(
            RAMP, **GRID | {"n": 30, "lam": 0.1, "R": 1}, seed=seed, out=tmp_path / f"{seed}", figures=False
        )
    run("oracle-report", ".", cwd=tmp_path)
    assert sorted(pd.read_csv(tmp_path / "summary.csv").seed) == [0, 1]
    assert len(list(tmp_path.glob("*/report.html"))) == 2
    assert "overwrite" in refusal("0", "--out", "1", cwd=tmp_path, command="oracle-report")


@pytest.mark.slow
def test_a_failed_task_shows_in_its_log_and_the_report(tmp_path):
    process = start(
        "oracle-sim", "launcher=local", *SWEEP, "n=30,-5", "lam=[0.01,0.1]", "out=sweep", cwd=tmp_path
    )
    assert "Error: n=-5" in process.communicate()[1]
    assert process.returncode == 1
    logs = sorted(tmp_path.glob("sweep/logs/*/*.log"))
    assert ["Traceback" in log.read_text() for log in logs] == [False, True]
    report = run("oracle-report", "sweep", cwd=tmp_path)
    assert "PARTIAL: The task [" in report
    assert "n=-5 is not allowed" in report


def test_a_table_and_an_own_bound(tmp_path):
    (tmp_path / "zoë=1.csv").write_text("x,Won\n0,Yes\n0,Yes\n1,No\n1,Yes\n2,No\n")
    (tmp_path / "mine.py").write_text("def root(n, delta, S, problem):\n    return n**-0.5\n")
    table = [
        "distribution=table",
        'distribution.path="zoë=1.csv"',
        "distribution.label=won",
        "distribution.positive=Yes",
    ]
    grid = ["n=100", "lam=1/3", "R=1", "bounds=[mine.py:root]", "loss=zero_one", "out=run", "figures=false"]
    assert "5 rows, 3 points, positive share 0.6" in run("oracle-sim", *table, *grid, cwd=tmp_path)
    row = osim.load(tmp_path / "run").coverage.iloc[0]
    assert (row.bound, row.epsilon, row.lam, row.oracle) == pytest.approx(("root", 0.1, 1 / 3, 0.2))


def test_typed_in_counts_are_explained(tmp_path):
    sample = [
        "counts=[[51,449],[148,152],[158,42]]",
        "lam=0.02",
        "R=2",
        "comparator=[1,1,-1]",
        "epsilon=0.005",
    ]
    out = run("oracle-explain", "loss=zero_one", *sample, cwd=tmp_path)
    for words in ("No minimizer exists", "0.24 <= 0.24 + 2 x 0.005", "= 0.31."):
        assert words in out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["lam=0"], "lam=0 is not positive"),
        (["lamda=0.1"], "the key lamda is unknown"),
        (["+kernel.width=2"], "width"),
        (["kernel=rbf"], "gaussian"),
        (["kernel=gaussian", "distribution.m=3000"], "coarsen=200"),
        (["distribution=table"], "distribution.path has no value"),
        (["-m", "n=range(5,1)"], "is empty"),
        (["-m", "n=range(1,10000000)"], "9,999,999 values"),
        (["-m", "n=range(1,1000)", "seed=range(1000)"], "999,000 jobs"),
        (
            ["kernel=linear", "kernel.bandwidth=2"],
            "kernel=linear has no key bandwidth. Leave it out, or choose",
        ),
        (["experiment=kernels", "kernel.bandwidth=2"], "write ++kernel.bandwidth="),
        (["n=[1,2"], "[1,2"),
        (["-m", "lam=0,0.0", "out=sweep", "n=1.5"], "n=1.5"),
        (["--config-dir", "mine", "experiment=rates"], "would be ignored"),
        (["--config-dir", "mine", "experiment=typo"], "replicats"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, arguments, words):
    (tmp_path / "mine/experiment").mkdir(parents=True)
    for name in ("rates", "typo"):
        (tmp_path / f"mine/experiment/{name}.yaml").write_text("# @package _global_\nreplicats: 5\n")
    assert words in refusal(*arguments, cwd=tmp_path)
    assert not list(tmp_path.rglob("manifest.json"))


@pytest.mark.skipif(jax.default_backend() == "gpu", reason="there is a GPU")
def test_a_missing_gpu_is_an_error(tmp_path):
    assert "device=gpu asks for a device" in refusal("device=gpu", cwd=tmp_path)


def test_every_packaged_option_builds_with_the_librarys_defaults():
    with initialize_config_module(config.PACKAGE, version_base="1.3"):
        for group, options in config.GROUPS.items():
            assert {path.stem for path in (ROOT / "conf" / group).iterdir()} == set(options)
            for name, build in options.items():
                given = compose("config", [f"{group}={name}"])[group]
                for key, parameter in inspect.signature(build).parameters.items():
                    if parameter.default is not parameter.empty and key in given and key != "name":
                        assert given[key] == parameter.default
        defaults, parameters = compose("config"), inspect.signature(osim.simulate).parameters
        assert all(defaults[key] == x.default for key, x in parameters.items() if x.default is not x.empty)
        for path in (ROOT / "conf" / "experiment").iterdir():
            assert config.problem(
                config.resolved(compose("config", [f"experiment={path.stem}"]))
            ).distribution.m
