# @package _global_
defaults:
  - pitfall
  - _self_

n: [3, 6, 12, 24, 48]
R: [0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 1, 2]
