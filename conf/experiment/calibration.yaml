# @package _global_
# How far below delta each bound's true failure probability lies.
defaults:
  - override /distribution: example2
  - override /loss: zero_one

method: rare_event
n: [50, 200, 800]
lam: 0.1
R: 2
delta: [1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.05, 0.2, 0.5]
replicates: 1e5
