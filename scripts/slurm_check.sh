#!/usr/bin/env bash
# Run a sharded sweep on a real one-node Slurm, preempt a task, and compare the result with a local run.
# Needs root, Debian's slurmctld, slurmd, slurm-client, munge and iproute2, and oracle_sim[cluster] on PATH.
set -euo pipefail

# Slurm's daemons bind every address, so they get a network of their own with nothing but loopback. They get
# a process namespace too, which ends them and their jobs with this script: slurmd can outlast a SIGTERM.
if [[ ${1:-} != --inside ]]; then
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    timeout --foreground --signal KILL 30m unshare --net --pid --fork --mount-proc --kill-child \
        "$BASH" "$0" --inside "$scratch" && exit
    tail -n 20 "$scratch"/*.log "$scratch"/sweep/.submitit/*/*.err >&2
    exit 1
fi
[[ $(ip -o link show up | grep -cv ' lo:') == 0 ]] || { echo "Run this without --inside." >&2; exit 1; }
ip link set lo up
ip addr add 127.0.0.2/8 dev lo  # name lookup needs a second address

scratch=$2 host=$(hostname -s)
await() {
    for _ in $(seq 1800); do eval "$2" && return; sleep 0.5; done
    echo "Timed out waiting for $1." >&2
    return 1
}

cd "$scratch"
chmod 755 .
mkdir state spool
export SLURM_CONF=$scratch/slurm.conf XDG_CACHE_HOME=$scratch/cache
cat >slurm.conf <<CONF
ClusterName=check
SlurmctldHost=$host(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$scratch/munge.sock,cred_expire=10
StateSaveLocation=$scratch/state
SlurmdSpoolDir=$scratch/spool
SlurmctldPidFile=$scratch/slurmctld.pid
SlurmdPidFile=$scratch/slurmd.pid
ProctrackType=proctrack/linuxproc
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=$host NodeAddr=127.0.0.1 CPUs=8 RealMemory=32000 Gres=gpu:1
PartitionName=p Nodes=ALL Default=YES State=UP
CONF
# A stand-in for a GPU, so that Slurm schedules the preset's own request, one task at a time.
touch gpu
echo "Name=gpu File=$scratch/gpu" >gres.conf

(umask 077 && head -c 128 /dev/urandom >munge.key)
munged --foreground --force --socket "$scratch/munge.sock" --key-file munge.key --pid-file munge.pid \
    --seed-file munge.seed >munge.log 2>&1 &
await "munge" '[[ -S munge.sock ]]'
slurmctld -D >slurmctld.log 2>&1 &
# On one core a task lasts long enough to be preempted, however many the machine has.
taskset -c "$(python -c 'import os; print(min(os.sched_getaffinity(0)))')" slurmd -D >slurmd.log 2>&1 &
await "the node" '[[ $(sinfo -h -o %T 2>/dev/null) == idle ]]'

sweep=(distribution=example3 n=30,100 'lam=[0.01,0.1]' 'R=[1,2]' replicates=1e8 device=cpu figures=false)
oracle-sim -m launcher=slurm "${sweep[@]}" 'shard=range(2)' shards=2 out=sweep >submit.log 2>&1 &
submitter=$!
disown
await "the first blocks" 'compgen -G "sweep/*/blocks/*.zip" >/dev/null'
kill -HUP $submitter
echo "Submitted, and logged out."

# While an array has pending tasks, scancel repeats its signal for over a minute. A repeat would kill the
# requeued task as it starts, before it has a handler, so scancel is stopped once the first has arrived.
task=$(squeue -h -r -t RUNNING -o %i)
scancel --signal=USR2 "$task" &
signaller=$!
await "the signal" 'grep -qs "Caught signal" sweep/.submitit/"$task"/*.err'
kill $signaller 2>/dev/null || true
echo "Preempted task $task."
await "the queue to empty" '[[ -z $(squeue -h) ]]'
grep -h Resumed sweep/.submitit/"$task"/*.out || { echo "The preempted task did not resume." >&2; exit 1; }

oracle-report sweep
oracle-sim -m "${sweep[@]}" out=local >local.log
python - <<'PYTHON'
import pandas as pd

import oracle_sim as osim

local = osim.load("local")
for name in ("summary", "coverage"):
    pd.testing.assert_frame_equal(pd.read_csv(f"sweep/{name}.csv"), getattr(local, name), False, rtol=1e-12, atol=1e-12)
assert len(local.summary) == 8 and (local.summary.replicates == 1e8).all()
print("The merged Slurm sweep equals the local run.")
PYTHON
