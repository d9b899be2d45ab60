# @package _global_
# How the kernel sets the oracle and the deviation, on the Titanic counts.
defaults:
  - override /distribution: titanic

n: [100, 300, 1000]
lam: 0.01
R: 3
replicates: 200

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      kernel: delta,linear,polynomial,gaussian,laplace
