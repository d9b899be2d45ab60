# @package _global_
defaults:
  - kernels
  - _self_

replicates: 2e4
