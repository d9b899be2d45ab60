# @package _global_
# How typical the sample of each of the three worked examples is.
defaults:
  - override /loss: zero_one

n: [10, 30, 100, 300, 1000]
lam: 0.02
R: 2
bounds: [hoeffding, 0.08, 0.01, 0.005]
replicates: 1e5

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      distribution: example1,example2,example3
