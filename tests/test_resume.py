"""The same numbers however the work is split, stopped or stored."""

import errno
import os
import random
import shutil
import signal
import time

import pytest
from support import GRID, OVERRIDES, RAMP, assert_same, run, simulate, start

import oracle_sim as osim
from oracle_sim.simulation.execution import Execution


@pytest.fixture(scope="module")
def reference():
    return simulate(None)


@pytest.fixture
def computed(monkeypatch):
    """The ranges of replicates that are computed."""
    gaps, tallies = [], Execution.tallies
    monkeypatch.setattr(Execution, "tallies", lambda *call: gaps.extend(call[-1]) or tallies(*call))
    return gaps


def test_shards_merge_and_name_what_is_missing(tmp_path, reference):
    simulate(tmp_path / "a", shard=0, shards=3)
    simulate(tmp_path / "b", shard=2, shards=3)
    partial = osim.load(tmp_path)
    assert "shard 1." in " ".join(partial.missing)
    assert partial.summary.partial.all()
    assert partial.summary.replicates.max() == 1024 * 3
    simulate(tmp_path / "a", shard=1, shards=3)
    shutil.copytree(tmp_path / "a", tmp_path / "copy")  # no block counts twice
    assert_same(osim.load(tmp_path), reference)


@pytest.mark.slow
def test_two_devices_and_another_batch_size(tmp_path, reference):
    run(
        "oracle-sim",
        *OVERRIDES,
        "out=run",
        "batch_size=300",
        "device=cpu",
        "figures=false",
        cwd=tmp_path,
        JAX_NUM_CPU_DEVICES="2",
    )
    assert_same(osim.load(tmp_path / "run"), reference)


def test_a_run_extends_and_shrinks_without_loss(tmp_path, reference, computed):
    simulate(tmp_path, replicates=1500)
    computed.clear()
    assert_same(simulate(tmp_path), reference)
    assert min(computed)[0] == 1500
    fewer = simulate(tmp_path, replicates=2500)
    assert_same(fewer, simulate(None, replicates=2500))
    computed.clear()
    assert_same(simulate(tmp_path), reference)
    assert not computed


@pytest.mark.parametrize(
    "harm", [lambda x: x[:-30], lambda x: x[:500] + bytes([x[500] ^ 1]) + x[501:], lambda x: b""]
)
def test_a_damaged_block_is_recomputed(tmp_path, reference, harm):
    simulate(tmp_path)
    path = next(tmp_path.glob("blocks/*"))
    path.write_bytes(harm(path.read_bytes()))
    assert "damaged" in " ".join(osim.load(tmp_path).missing)
    assert_same(simulate(tmp_path), reference)
    assert_same(osim.load(tmp_path), reference)


def test_other_results_are_never_overwritten(tmp_path):
    simulate(tmp_path / "run")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    with pytest.raises(ValueError, match="seed is 0 there and 1 here"):
        simulate(tmp_path / "run", seed=1)
    with pytest.raises(ValueError, match="the distribution differs"):
        osim.simulate(osim.Problem(osim.families.xor(), RAMP.kernel, RAMP.loss), **GRID, out=tmp_path / "run")
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    (tmp_path / "summary.csv").write_text("mine")
    with pytest.raises(ValueError, match="already holds summary"):
        simulate(tmp_path)


def test_a_full_disk_keeps_what_was_done(tmp_path, reference, monkeypatch, computed):
    def full(descriptor):
        if computed:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    simulate(tmp_path, replicates=2048)
    computed.clear()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(OSError, match=r"No space left.*blocks"):
            simulate(tmp_path)
    assert not list(tmp_path.rglob("*.tmp"))
    assert osim.load(tmp_path).summary.replicates.min() == 2048
    assert_same(simulate(tmp_path), reference)


@pytest.mark.slow
def test_kills_signals_and_a_second_process_change_nothing(tmp_path):
    # Left to `auto`, only the endless runs would take a card, which may name another of two tied extremes.
    arguments = [*OVERRIDES, "replicates=2e7", "out=run", "figures=false", "device=cpu"]
    blocks, moments, endings = tmp_path / "run" / "blocks", random.Random(0), []
    for number in [signal.SIGINT, signal.SIGTERM] + [signal.SIGKILL] * 3:
        endless = ["replicates=1e11"] * (number != signal.SIGKILL)  # so that no machine finishes first
        before = len(list(blocks.glob("*.zip")))
        process = start("oracle-sim", *arguments, *endless, cwd=tmp_path)
        while len(list(blocks.glob("*.zip"))) == before and process.poll() is None:
            time.sleep(0.01)
        time.sleep(moments.uniform(0, 0.2))
        process.send_signal(number)
        endings.append((process.communicate()[1], process.returncode))
        if number == signal.SIGINT:
            assert osim.load(tmp_path / "run").partial
    assert endings[0] == (
        "Stopped by SIGINT. Finished blocks are kept: rerun the same command to continue.\n",
        130,
    )
    assert endings[1][1] == 143
    other = start("oracle-sim", *arguments, cwd=tmp_path)
    assert "Resumed" in run("oracle-sim", *arguments, cwd=tmp_path)
    other.communicate()
    assert other.returncode == 0
    assert_same(osim.load(tmp_path / "run"), simulate(None, replicates=2e7, device="cpu"))


def test_joining_hides_nothing(tmp_path):
    cell = {"n": 30, "lam": 0.1, "R": 1}
    simulate(tmp_path / "a", **cell, precision=0.1, replicates=None, bounds=[lambda *_: 0.1])
    simulate(tmp_path / "b", **cell, bounds=[lambda *_: 0.1])
    simulate(tmp_path / "c", **cell, bounds=[lambda *_: 0.2])
    simulate(tmp_path / "d", **cell | {"lam": 0.01, "R": 2}, precision=1e-6, bounds=[0.5])
    joined = osim.load(tmp_path)
    assert joined.summary.replicates.tolist() == [5000, 5000]
    assert dict(zip(joined.coverage.bound, joined.coverage.epsilon, strict=True)) == {
        "fixed(0.5)": 0.5,
        "lambda": 0.1,
        "lambda_2": 0.2,
    }
    assert "cannot matter" not in " ".join(joined.notes)
