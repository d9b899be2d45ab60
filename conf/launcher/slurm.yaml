# @package _global_
# A Slurm job array with one GPU for each task.
defaults:
  - override /hydra/launcher: submitit_slurm

device: gpu

hydra:
  mode: MULTIRUN
  launcher:
    _target_: hydra_plugins.oracle_sim.SlurmLauncher
    gres: gpu:1
    cpus_per_task: 4
    mem_gb: 16
    timeout_min: 240
    signal_delay_s: 120  # far longer than one call to a compiled program, for which a signal waits
    max_num_timeout: 100  # a task that has been restarted this often is not requeued at its time limit
    additional_parameters:
      requeue: true  # some sites requeue only the jobs that ask
