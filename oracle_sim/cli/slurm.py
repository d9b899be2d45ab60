"""`launcher=slurm`: submitit's job array, with tasks that outlast preemption and time limits.

A task that is signalled saves and exits, or in its first seconds simply dies. Whether it runs again is
settled outside Python, by Slurm or by the batch script, so that both cases end alike.
"""

import signal
from collections.abc import Sequence
from typing import Any

from hydra.core.utils import JobReturn
from hydra_plugins.hydra_submitit_launcher import submitit_launcher

from oracle_sim.cli import exits
from oracle_sim.naming import Record

# Slurm itself requeues a job that it preempts, and no job that is cancelled: neither is RUNNING any more.
# One that still is has had a warning, of its time limit or of a preemption with a grace time.
_SETUP = """\
[[ -z $SLURM_CPUS_PER_TASK ]] || export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK
requeue_if_warned() {{
    local status=$? job=$SLURM_JOB_ID restarts=${{SLURM_RESTART_COUNT:-0}} shown
    ((status)) || return 0
    [[ -z ${{SLURM_ARRAY_JOB_ID:-}} ]] || job=${{SLURM_ARRAY_JOB_ID}}_$SLURM_ARRAY_TASK_ID
    shown=$(SLURM_TIME_FORMAT=standard scontrol show job "$job")
    [[ $shown == *" JobState=RUNNING "* ]] || return 0
    if [[ $shown == *" PreemptTime="[0-9]* ]] || ((status == {warned} && restarts < {most})); then
        scontrol requeue "$job"
    fi
}}
trap requeue_if_warned EXIT"""


def _warning() -> signal.Signals:
    """What submitit asks Slurm to send before the time limit."""
    from submitit import JobEnvironment  # late, as only a sweep on Slurm needs it

    return signal.Signals[f"SIG{JobEnvironment.USR_SIG}"]


def setup_lines(most_restarts: int) -> str:
    """For the batch script, before its `srun`."""
    return _SETUP.format(warned=128 + _warning(), most=most_restarts)


class SlurmLauncher(submitit_launcher.SlurmLauncher):
    params: Record

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Sequence[JobReturn]:
        given = self.params
        self.params = given | {"setup": [setup_lines(given["max_num_timeout"]), *(given["setup"] or [])]}
        try:
            return super().launch(job_overrides, initial_job_idx)
        finally:
            self.params = given

    def __call__(self, *arguments: Any, **keywords: Any) -> JobReturn:
        """The task. Under submitit's handlers it would ignore SIGTERM, and be requeued before it saved."""
        with exits.stoppable(signal.SIGTERM, _warning()):
            return super().__call__(*arguments, **keywords)
