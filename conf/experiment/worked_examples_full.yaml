# @package _global_
defaults:
  - worked_examples
  - _self_

replicates: 1e8
