# @package _global_
defaults:
  - calibration
  - _self_

replicates: 1e7
