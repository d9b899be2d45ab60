# The default run of oracle-sim, in which every axis matters. docs/usage.md explains each key.
defaults:
  - simulate_schema
  - common
  - _self_
  - distribution: zipf
  - kernel: delta
  - loss: ramp
  - experiment: null
  - launcher: null

n: [32, 128, 512, 2048, 8192]
lam: [1e-4, 1e-3, 1e-2, 0.1, 1]
R: [0.25, 1, 4, 16]
delta: 0.05
bounds: null  # all that apply
replicates: null  # 10,000, or with a precision at most 1e9
seed: 0
method: monte_carlo
precision: null
confidence: 0.95

out: null  # a folder under runs/
figures: true
per_replicate: 0
batch_size: null
shard: 0
shards: 1

hydra:
  sweep:
    dir: ${oracle_sim.root:${out}}
    subdir: .
  help:
    header: "oracle-sim [-m] [key=value ...] simulates the oracle inequality over a grid of n, lam and R."
