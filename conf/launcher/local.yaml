# @package _global_
# The jobs of a sweep side by side on this machine, each with a card or with cores of its own.
defaults:
  - override /hydra/launcher: oracle_sim_local

hydra:
  mode: MULTIRUN
