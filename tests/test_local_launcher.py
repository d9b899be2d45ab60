"""`launcher=local` shares out the machine, and its workers end with it."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import GRID, OVERRIDES, RAMP, assert_same, run, slow, start

import oracle_sim as osim
from oracle_sim.backend import devices
from oracle_sim.cli.local import shares

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="cores and processes are read as on Linux")

# A file of bounds that notes where each job runs, and then refuses, so that nothing is compiled.
NOTE = """
import json, os, uuid
place = [os.getpid(), sorted(os.sched_getaffinity(0)), os.environ.get("CUDA_VISIBLE_DEVICES")]
with open(f"{uuid.uuid4()}.json", "w") as file:
    json.dump(place, file)
"""


@pytest.fixture
def three_cards(tmp_path, monkeypatch):
    listing = "".join(
        f"GPU {i}: Card (UUID: GPU-{i})\n  MIG 1g Device 0: (UUID: MIG-{i})\n" for i in range(3)
    )
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{listing}'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.mark.parametrize(
    ("device", "visible", "most", "cards"),
    [
        ("auto", None, 9, ["0", "1", "2"]),
        ("gpu", None, 2, ["0", "1"]),
        ("gpu", "2, GPU-0", 9, ["2", "GPU-0"]),
        ("gpu", "1,-1,0", 9, ["1"]),
        ("gpu", "0,1,2,3,4,5,6", 9, ["0", "1", "2", "3", "4"]),
        ("gpu", "", 9, [None]),
        ("auto", "", 9, [None] * 5),
        ("cpu", None, 9, [None] * 5),
        ("cpu", "0", 2, [None] * 2),
    ],
)
def test_the_machine_is_shared_out(three_cards, monkeypatch, device, visible, most, cards):
    monkeypatch.setattr(devices, "cores", lambda: [2, 3, 5, 7, 11])
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    found = shares(device, most)
    assert [share.card for share in found] == cards
    assert [core for share in found for core in share.cores] == [2, 3, 5, 7, 11]
    assert all(share.cores for share in found)


@pytest.mark.parametrize(
    ("arguments", "cards"),
    [([], ["2", "1"]), (["device=cpu", "hydra.launcher.max_jobs=1"], ["2,1"])],
)
def test_jobs_run_on_their_shares(tmp_path, arguments, cards):
    (tmp_path / "note.py").write_text(NOTE)
    line = ["launcher=local", *OVERRIDES, "seed=range(5)", "bounds=[note.py:none]", *arguments]
    assert (
        "no 'none'" in start("oracle-sim", *line, cwd=tmp_path, CUDA_VISIBLE_DEVICES="2,1").communicate()[1]
    )
    jobs = [json.loads(path.read_text()) for path in tmp_path.glob("*.json")]
    workers = sorted({pid: (cores, card) for pid, cores, card in jobs}.values())
    assert len(jobs) == 5
    assert [card for _, card in workers] == cards[: len(devices.cores())]
    assert [core for cores, _ in workers for core in cores] == devices.cores()


def test_shards_merge_to_the_same_numbers(tmp_path):
    line = ["launcher=local", *OVERRIDES, "shard=range(3)", "shards=3", "figures=false", "out=sweep"]
    assert run("oracle-sim", "-m", *line, cwd=tmp_path).count(" done: ") == 3
    assert_same(osim.load(tmp_path / "sweep"), osim.simulate(RAMP, **GRID))


def test_the_sweep_outlives_a_worker(tmp_path):
    (tmp_path / "die.py").write_text("import os\nos.kill(os.getpid(), 9)\n")
    line = ["launcher=local", "hydra.launcher.max_jobs=1", *OVERRIDES, "figures=false"]
    process = start("oracle-sim", *line, "bounds=[die.py:bound],[hoeffding]", cwd=tmp_path)
    out, errors = process.communicate()
    assert "Job 1 done" in out
    assert "job 0 was ended by signal 9" in errors
    assert process.returncode == 1


def wait_until(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.1)
    pytest.fail("it never happened")


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize(
    ("number", "computing"),
    [slow(signal.SIGTERM, True), (signal.SIGINT, True), slow(signal.SIGKILL, True), (signal.SIGKILL, False)],
)
def test_no_worker_is_left_behind(tmp_path, number, computing):
    line = ["launcher=local", "hydra.launcher.max_jobs=2", *OVERRIDES, "replicates=1e11", "seed=range(3)"]
    command = ["env", "--default-signal", Path(sys.executable).with_name("oracle-sim"), *line, "device=cpu"]
    with subprocess.Popen(command, cwd=tmp_path, process_group=0) as process:
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        count = min(2, len(devices.cores()))
        try:
            wait_until(lambda: len(children.read_text().split()) == count)
            workers = [int(pid) for pid in children.read_text().split()]
            wait_until(lambda: not computing or len(list(tmp_path.glob("runs/*/*/blocks"))) == count)
        finally:
            os.killpg(process.pid, number)  # as a terminal sends Ctrl-C
    try:
        if number == signal.SIGKILL:
            wait_until(lambda: not any(map(alive, workers)))
        else:
            assert process.returncode == 128 + number
        assert not any(map(alive, workers))
    finally:
        for pid in filter(alive, workers):
            os.kill(pid, signal.SIGKILL)
    if computing:
        logs = list(tmp_path.glob("runs/logs/*/*.log"))
        assert ["Stopped by SIGTERM" in log.read_text() for log in logs] == [True] * count
    assert not list(tmp_path.rglob("failures"))
