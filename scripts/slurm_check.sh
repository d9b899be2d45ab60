#!/usr/bin/env bash
# Run a sharded sweep on a real one-node Slurm, stop its tasks in each way that Slurm has, and compare the
# result with a local run.
# Needs root, Debian's slurmctld, slurmd, slurm-client, munge and iproute2, and oracle_sim[cluster] on PATH.
set -euo pipefail

# Slurm's daemons bind every address, so they get a network of their own with nothing but loopback. They get
# a process namespace too, which ends them and their jobs with this script: slurmd can outlast a SIGTERM.
if [[ ${1:-} != --inside ]]; then
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    timeout --foreground --signal KILL 30m unshare --net --pid --fork --mount-proc --kill-child \
        "$BASH" "$0" --inside "$scratch" && exit
    tail -n 20 "$scratch"/*.log "$scratch"/*/.submitit/*/*.err >&2
    exit 1
fi
[[ $(ip -o link show up | grep -cv ' lo:') == 0 ]] || { echo "Run this without --inside." >&2; exit 1; }
ip link set lo up
ip addr add 127.0.0.2/8 dev lo  # name lookup needs a second address

scratch=$2 host=$(hostname -s)
await() {
    for _ in $(seq 1500); do eval "$2" && return; sleep 0.2; done
    echo "Timed out waiting for $1." >&2
    return 1
}
expect() {
    eval "$2" || { echo "Expected $1." >&2; return 1; }
}

cd "$scratch"
chmod 755 .
mkdir state spool hooks
export SLURM_CONF=$scratch/slurm.conf XDG_CACHE_HOME=$scratch/cache
cat >slurm.conf <<CONF
ClusterName=check
SlurmctldHost=$host(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$scratch/munge.sock,cred_expire=5
StateSaveLocation=$scratch/state
SlurmdSpoolDir=$scratch/spool
SlurmctldPidFile=$scratch/slurmctld.pid
SlurmdPidFile=$scratch/slurmd.pid
ProctrackType=proctrack/linuxproc
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
JobRequeue=0
GresTypes=gpu
NodeName=$host NodeAddr=127.0.0.1 CPUs=8 RealMemory=32000 Gres=gpu:1
PartitionName=low Nodes=ALL Default=YES State=UP PriorityTier=1
PartitionName=high Nodes=ALL State=UP PriorityTier=2 PreemptMode=OFF
CONF
# A stand-in for a GPU, so that Slurm schedules the preset's own request, one task at a time.
touch gpu
echo "Name=gpu File=$scratch/gpu" >gres.conf

(umask 077 && head -c 128 /dev/urandom >munge.key)
munged --foreground --force --socket "$scratch/munge.sock" --key-file munge.key --pid-file munge.pid \
    --seed-file munge.seed >munge.log 2>&1 &
await "munge" '[[ -S munge.sock ]]'
slurmctld -D >slurmctld.log 2>&1 &
slurmd -D >slurmd.log 2>&1 &
await "the node" '[[ $(sinfo -h -p low -o %T 2>/dev/null) == idle ]]'

# Each task's first attempt waits for its signal at a known point, so the machine's speed plays no part: task 0
# as Python starts, and the others in the middle of their first save, as if the filesystem were slow.
cat >hooks/sitecustomize.py <<'PYTHON'
import os
import sys
import time
from pathlib import Path

task = os.environ.get("SLURM_ARRAY_TASK_ID", "alone")


def hold():
    if not Path(f"held.{task}").exists():
        Path(f"held.{task}").write_text(f"{os.environ['SLURM_JOB_ID']} {os.getenv('SRUN_CPUS_PER_TASK')}\n")
        while not Path(f"released.{task}").exists():
            time.sleep(0.1)


if "SLURM_RESTART_COUNT" not in os.environ:
    if task == "0":
        hold()
    time.monotonic = lambda clock=time.monotonic: 1000 * clock()  # a save is then due after the first blocks
    sys.addaudithook(lambda event, given: event == "os.rename" and str(given[1]).endswith(".zip") and hold())
PYTHON
sweep=(distribution=example3 'n=[30,100]' 'lam=[0.01,0.1]' 'R=[1,2]' replicates=1e6 device=cpu figures=false)
submit() {
    oracle-sim -m launcher=slurm "${sweep[@]}" "hydra.launcher.setup=['export PYTHONPATH=hooks']" "$@" \
        >>submit.log 2>&1 &
    submitter=$!
    disown
}
held() {
    task=$1
    await "task $task" '[[ -s held.$task ]]'
    read -r job cores <"held.$task"
}
release() {
    sleep 2  # time for Slurm to kill the task, if it would not let it finish saving
    touch "released.$task"
}
shown() { [[ $(scontrol show job "$job") == *"$1"* ]]; }
preempt() {
    sbatch --quiet --partition high --gres gpu:1 --mem 1 --output /dev/null --wrap true
    await "the preemption" '! shown Restarts=0 || ! shown PreemptTime=None'
}

submit 'shard=range(4)' shards=4 out=sweep
held 0
kill -HUP $submitter
expect "srun to be given the task's cores" '[[ $cores == 4 ]]'
preempt
echo "Submitted, logged out, and preempted task 0 as it started."

held 1
preempt
release
echo "Preempted task 1 as it ran."

# With a grace time the task is signalled long before Slurm would requeue it.
held 2
scontrol update PartitionName=low GraceTime=3600
preempt
release
echo "Preempted task 2 with a grace time."

# Last, because scancel repeats a signal for over a minute while the array has tasks that have not started.
held 3
scancel --signal=USR2 "${job}_3"
release
echo "Warned task 3 of its time limit."

await "the queue to empty" '[[ -z $(squeue -h) ]]'
held 0
expect "task 0 to have run again" 'shown Restarts=1 && shown JobState=COMPLETED'
for stopped in 1:TERM 2:TERM 3:USR2; do
    log=$(echo sweep/.submitit/*_"${stopped%:*}"/*.err)
    expect "$log to tell of SIG${stopped#*:}" 'grep -q "Stopped by SIG${stopped#*:}" "$log"'
    expect "${log%err}out to tell of resuming" 'grep -E "Resumed.* and [1-9]" "${log%err}out"'
done
expect "no task to count as failed" '[[ ! -e sweep/failures ]]'

submit out=cancelled
held alone
kill -HUP $submitter
scancel "$job"
release
await "the cancelled job to leave" '[[ $(squeue -h -o %T) != COMPLETING ]]'
expect "the cancelled job to stay cancelled" 'shown JobState=CANCELLED'
expect "the cancelled job to have saved" 'compgen -G "cancelled/*/blocks/*.zip" >/dev/null'
echo "Cancelled a job."

oracle-report sweep >report.log
oracle-sim -m "${sweep[@]}" out=local >local.log
python - <<'PYTHON'
import pandas as pd

import oracle_sim as osim

local = osim.load("local")
for name in ("summary", "coverage"):
    pd.testing.assert_frame_equal(pd.read_csv(f"sweep/{name}.csv"), getattr(local, name), False, rtol=1e-12, atol=1e-12)
assert len(local.summary) == 8 and (local.summary.replicates == 1e6).all()
print("The merged Slurm sweep equals the local run.")
PYTHON
