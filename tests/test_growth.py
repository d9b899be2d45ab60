"""A run folder grows, and one of an earlier format opens whole."""

import json
import shutil
from functools import partial

import pandas as pd
import pytest
import toys
from support import ROOT, assert_same, simulate

import oracle_sim as osim
from oracle_sim import files
from oracle_sim.simulation.execution import Execution


@pytest.fixture
def computed(monkeypatch):
    """The cells for which anything is computed."""
    cells, tallies = set(), Execution.tallies

    def watched(self, plan, part, gaps):
        cells.update((part.n, *place) for place in part.places if gaps and self.folder)
        return tallies(self, plan, part, gaps)

    monkeypatch.setattr(Execution, "tallies", watched)
    return cells


def contents(folder, pattern="*"):
    return {path: path.read_bytes() for path in folder.rglob(pattern) if path.is_file()}


@pytest.mark.parametrize(
    ("less", "new_cells"),
    [
        ({"n": 30}, 4),
        ({"lam": 0.1}, 4),
        ({"R": 1}, 4),
        ({"n": 100, "lam": 0.1, "R": 1}, 7),
        ({"delta": 0.05}, 8),
        ({"bounds": ["hoeffding"]}, 8),
        ({"statistics": None}, 8),
    ],
    ids=str,
)
def test_growing_computes_what_is_missing_and_equals_a_fresh_run(tmp_path, computed, less, new_cells):
    more = {"delta": [0.05, 0.3], "bounds": [0.1, "hoeffding"], "statistics": toys.excess}
    first = simulate(tmp_path, **more | less)
    blocks = contents(tmp_path, "*.zip")
    computed.clear()
    grown, fresh = simulate(tmp_path, **more), simulate(None, **more)
    assert len(computed) == new_cells
    assert blocks.items() <= contents(tmp_path).items()
    assert_same(grown, fresh)
    assert_same(osim.load(tmp_path), fresh)
    computed.clear()
    assert_same(simulate(tmp_path, **more | less), first)
    assert not computed
    pd.testing.assert_frame_equal(osim.load(tmp_path).summary, fresh.summary, check_like=True)
    assert len(pd.read_csv(tmp_path / "coverage.csv")) == len(fresh.coverage)


@pytest.mark.parametrize(
    "settings",
    [{"method": "exact", "n": 5}, {"method": "rare_event", "n": 30}, {"precision": 0.02, "replicates": None}],
    ids=str,
)
def test_growing_under_other_methods(tmp_path, settings):
    simulate(tmp_path, **settings, lam=0.1)
    assert_same(simulate(tmp_path, **settings), simulate(None, **settings))


def test_a_catalogue_grows_to_larger_balls(tmp_path):
    problem = osim.Problem(osim.families.plane(4), osim.kernels.Gaussian(), osim.losses.Margin())
    simulate(tmp_path, problem, lam=0.5, R=1)
    assert_same(simulate(tmp_path, problem, lam=[0.01, 0.5]), simulate(None, problem, lam=[0.01, 0.5]))


def test_other_cells_join_those_that_are_there(tmp_path):
    simulate(tmp_path, n=30, replicates=2000)
    assert_same(simulate(tmp_path, n=100), simulate(None, n=100))
    whole = osim.load(tmp_path)
    assert whole.summary.groupby("n").replicates.max().to_dict() == {30: 2000, 100: 5000}
    assert not whole.partial
    assert len(pd.read_csv(tmp_path / "summary.csv")) == 8


def test_more_replicates_of_one_cell_do_not_pay_for_its_neighbours(tmp_path, computed):
    simulate(tmp_path)
    computed.clear()
    simulate(tmp_path, n=30, lam=0.1, R=2, replicates=6000)
    assert computed == {(30, 0.1, 2)}
    assert sorted(osim.load(tmp_path).summary.replicates) == [5000] * 7 + [6000]


def test_shards_grow_a_folder(tmp_path):
    simulate(tmp_path, lam=0.1)
    assert simulate(tmp_path, shard=1, shards=2).partial
    assert osim.load(tmp_path).select(lam=0.1).summary.replicates.tolist() == [5000] * 4
    assert_same(simulate(tmp_path, shard=0, shards=2), simulate(None))


@pytest.mark.parametrize("key", ["lam", "bounds"])
def test_a_changed_function_under_an_old_name_is_refused(tmp_path, key):
    simulate(tmp_path, n=30, **{key: lambda n, *_: 1 / n})
    simulate(tmp_path, **{key: lambda n, *_: 1 / n})
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=r"lambda.* gave other values"):
        simulate(tmp_path, n=50, **{key: lambda n, *_: 2 / n})
    assert contents(tmp_path) == before


def stored(name, tmp_path):
    return shutil.copytree(ROOT / "tests" / "stored" / name, tmp_path / "run")


@pytest.mark.parametrize("name", [path.name for path in sorted((ROOT / "tests" / "stored").iterdir())])
def test_a_stored_run_opens_whole_and_untouched(tmp_path, name):
    folder = stored(name, tmp_path)
    before, result = contents(folder), osim.load(folder)
    for table in ("summary", "coverage"):
        written = pd.read_csv(folder / f"{table}.csv")
        pd.testing.assert_frame_equal(
            getattr(result, table)[written.columns], written, False, rtol=1e-12, atol=1e-12
        )
    assert contents(folder) == before


OLD_BOUNDS = ["hoeffding", "rademacher", "weissman", "mcdiarmid"]


def assert_same_as_stored(extended, fresh):
    """In all that format 1 had. Its blocks lack the error, and it ruled no epsilon out."""
    for name in ("summary", "coverage"):
        columns = pd.read_csv(ROOT / "tests" / "stored" / "format_1" / f"{name}.csv").columns
        tables = (getattr(x, name)[columns] for x in (extended, fresh))
        possible = (x[fresh.coverage.failure_high > 0] if name == "coverage" else x for x in tables)
        pd.testing.assert_frame_equal(*possible, rtol=1e-12, atol=1e-12)


def test_format_1_extends_and_grows(tmp_path, computed):
    folder = stored("format_1", tmp_path)
    manifest, blocks = (folder / "manifest.json").read_bytes(), contents(folder, "*.zip")
    assert_same_as_stored(*(simulate(x, replicates=1500, bounds=OLD_BOUNDS) for x in (folder, None)))
    assert {n for n, *_ in computed} == {100}
    assert_same_as_stored(*(simulate(x, bounds=OLD_BOUNDS) for x in (folder, None)))
    assert_same(simulate(folder), simulate(None))
    assert (folder / "manifest.format1.json").read_bytes() == manifest
    assert blocks.items() <= contents(folder).items()
    (folder / "manifest.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(ValueError, match=r"format 99.*Upgrade"):
        osim.load(folder)


@pytest.mark.parametrize("writes", range(4))
def test_a_migration_that_is_cut_short_loses_nothing(tmp_path, monkeypatch, writes):
    folder, write, left = stored("format_1", tmp_path), files.write, iter(range(writes))
    old = osim.load(folder)

    def failing(*arguments, **options):
        if next(left, None) is None:
            raise OSError
        write(*arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(files, "write", failing)
        simulate(folder)
    assert_same(osim.load(folder), old)
    assert_same(simulate(folder), simulate(None))


def test_blocks_that_a_fault_touched_say_so_and_are_never_extended(tmp_path):
    folder = stored("format_1_singular", tmp_path)
    old = osim.load(folder)
    assert old.summary.suspect.all()
    assert "SUSPECT: 2 cells" in old.notes[0]
    settings = {"n": 20, "lam": 0.1, "R": 2, "bounds": [0.2], "replicates": 1024}
    fresh = osim.simulate(old.problem, **settings)
    assert fresh.summary.deviation_mean[0] > old.summary.deviation_mean[0] + 1e-4
    assert_same(osim.simulate(old.problem, **settings, out=folder, figures=False), fresh)
    both = osim.load(folder).summary
    assert (both.suspect.tolist(), both.replicates.tolist()) == ([False, True], [1024, 2000])
    mended = osim.simulate(old.problem, **settings | {"n": [20, 40]}, out=folder, figures=False)
    assert_same(osim.load(folder), mended)


@pytest.mark.parametrize("harm", [lambda x: x[:-40], lambda x: x.replace('"rows": [', '"rows": ["x", ')])
def test_a_damaged_plan_is_named(tmp_path, harm):
    simulate(tmp_path)
    (path,) = tmp_path.glob("plans/*")
    path.write_text(harm(path.read_text()))
    with pytest.raises(ValueError, match=f"{path.name} is damaged"):
        osim.load(tmp_path)


@pytest.mark.slow
def test_tallies_under_an_earlier_tie_rule_are_read_and_never_extended(tmp_path, computed):
    folder = stored("format_3_search", tmp_path)
    before = osim.load(folder)
    run = partial(osim.simulate, before.problem, 2, 1, 1, bounds=[0.3], figures=False)
    assert_same(run(replicates=200, out=folder), before)
    assert not computed
    longer = run(replicates=300)
    assert run(replicates=200).summary.risk_mean[0] != pytest.approx(before.summary.risk_mean[0], abs=1e-6)
    assert_same(run(replicates=300, out=folder), longer)
    assert_same(osim.load(folder), longer)
