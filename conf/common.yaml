# What oracle-sim and oracle-explain share.
# Runs are named by what they compute, so Hydra keeps no folder or log of its own.
defaults:
  - _self_
  - override hydra/job_logging: stdout

hydra:
  output_subdir: null
  job_logging:
    root:
      level: WARNING
  run:
    dir: .
  job:
    name: oracle_sim
    chdir: false
