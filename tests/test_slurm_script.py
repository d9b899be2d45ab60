"""What the batch script does when its task ends. `scripts/slurm_check.sh` tries it on a real Slurm."""

import signal
import subprocess

import pytest

slurm = pytest.importorskip("oracle_sim.cli.slurm", exc_type=ModuleNotFoundError)
WARNED, TERMINATED = 128 + signal.SIGUSR2, 128 + signal.SIGTERM


@pytest.mark.parametrize(
    ("status", "state", "preempted", "restarts", "requeued"),
    [
        (WARNED, "RUNNING", "None", "", True),
        (WARNED, "RUNNING", "None", "2", True),
        (WARNED, "RUNNING", "None", "3", False),
        (WARNED, "COMPLETING", "None", "", False),  # cancelled while it saved
        (TERMINATED, "RUNNING", "2026-01-01T00:00:00", "3", True),
        (TERMINATED, "COMPLETING", "2026-01-01T00:00:00", "", False),
        (TERMINATED, "RUNNING", "None", "", False),
        (0, "RUNNING", "2026-01-01T00:00:00", "", False),
        (1, "RUNNING", "None", "", False),
    ],
)
def test_only_a_warned_task_requeues_itself(status, state, preempted, restarts, requeued):
    script = f"""
        SLURM_JOB_ID=7 SLURM_ARRAY_JOB_ID=7 SLURM_ARRAY_TASK_ID=1 SLURM_RESTART_COUNT={restarts}
        scontrol() {{
            if [[ $1 == show ]]; then echo " JobState={state} PreemptTime={preempted}"; else echo "$@"; fi
        }}
        {slurm.setup_lines(3)}
        (exit {status})
    """
    ended = subprocess.run(["bash", "-c", script], capture_output=True, text=True)
    assert (ended.stdout, ended.stderr, ended.returncode) == ("requeue 7_1\n" * requeued, "", status)
