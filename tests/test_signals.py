"""A signal ends a command with its one line, wherever it lands."""

import signal
import subprocess
import sys
import time

import pytest
from support import OVERRIDES, start

pytestmark = pytest.mark.slow  # they start processes

SWEEP = """
import signal, time
from contextlib import suppress
from oracle_sim.cli import exits

class Finalized:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

def in_a_finalizer(config):
    Finalized()
    for _ in range(600):
        time.sleep(0.1)
    print("the job went on")

def in_a_lock(config):
    try:
        signal.raise_signal(signal.SIGTERM)
    finally:
        raise RuntimeError("release unlocked lock")

with exits.plain():
    print("started")
    with suppress(Exception):  # as Hydra does between the jobs of a sweep
        exits.reported({task})(None)
    print("the sweep went on")
"""
STOPPED = "Stopped by SIGTERM. Finished blocks are kept: rerun the same command to continue.\n"


@pytest.mark.parametrize("task", ["in_a_finalizer", "in_a_lock"])
def test_a_signal_is_not_lost(task):
    ended = subprocess.run([sys.executable, "-c", SWEEP.format(task=task)], capture_output=True, text=True)
    assert (ended.stdout, ended.stderr, ended.returncode) == ("started\n", STOPPED, 143)


def test_a_signal_during_compilation(tmp_path):
    environment = {"JAX_LOG_COMPILES": "1", "ORACLE_SIM_CACHE": str(tmp_path / "cache")}
    process = start("oracle-sim", *OVERRIDES, "replicates=1e8", "out=run", cwd=tmp_path, **environment)
    assert any("MLIR module conversion jit(program)" in line for line in process.stdout)
    time.sleep(0.5)
    process.send_signal(signal.SIGTERM)
    assert process.communicate()[1] == STOPPED
    assert process.returncode == 143


REPEATED = """
import signal
from oracle_sim.cli import exits

with exits.stoppable(signal.SIGTERM, signal.SIGUSR2):
    try:
        signal.raise_signal(signal.SIGUSR2)
    finally:
        signal.raise_signal(signal.SIGTERM)
        print("saved")
"""


def test_a_second_signal_lets_a_task_finish_saving():
    ended = subprocess.run([sys.executable, "-c", REPEATED], capture_output=True, text=True)
    assert (ended.stdout, ended.returncode) == ("saved\n", 128 + signal.SIGUSR2)


def test_a_stopped_task_is_not_recorded_as_failed(tmp_path):
    """The interrupt lands in a user's code, whose errors become refusals."""
    (tmp_path / "mine.py").write_text(
        "import signal\ntry:\n    signal.raise_signal(signal.SIGTERM)\nfinally:\n    raise RuntimeError\n"
    )
    process = start("oracle-sim", "-m", *OVERRIDES, "bounds=[mine.py:bound]", "out=sweep", cwd=tmp_path)
    assert process.communicate()[1] == STOPPED
    assert not (tmp_path / "sweep/failures").exists()
