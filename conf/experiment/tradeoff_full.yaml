# @package _global_
defaults:
  - tradeoff
  - _self_

replicates: 1e7
