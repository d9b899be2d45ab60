# @package _global_
defaults:
  - sharpness
  - _self_

n: [11, 21, 51, 101, 201, 351, 501, 701, 1001, 1401, 2001, 3001]
