# @package _global_
# Every job of the sweep at once, each in its own process on this machine.
defaults:
  - override /hydra/launcher: submitit_local

device: cpu  # this launcher hides the GPUs, and one plain job already uses them all

hydra:
  mode: MULTIRUN
  launcher:
    timeout_min: 525600
