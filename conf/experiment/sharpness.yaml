# @package _global_
# Near a tie between the labels, the fit's excess comes close to twice the deviation.
defaults:
  - override /distribution: arrays
  - override /loss: margin

distribution:
  points: [0]
  probabilities: [[0.484, 0.516]]

method: exact
n: [11, 31, 101, 301, 1001]
lam: 0.1
R: 1
