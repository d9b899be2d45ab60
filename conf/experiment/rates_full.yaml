# @package _global_
defaults:
  - rates
  - _self_

n: [1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8]
replicates: 1e6
