# @package _global_
# With the deviation taken over the R-ball, the inequality does fail.
defaults:
  - override /distribution: counts

distribution:
  points: [0, 1, 2, 3]
  counts: [[0, 1], [0, 1], [0, 1], [0, 1]]

method: exact
n: [3, 6]
lam: [0.05, 0.15, 0.35, 0.7, 1.5]
R: [0.02, 0.1, 0.3, 0.7, 2]
