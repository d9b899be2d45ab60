# @package _global_
# A smaller lam lowers the oracle and widens the ball that the deviation ranges over.
n: 512
lam: [1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1]
R: [0.25, 0.5, 1, 2, 4, 8, 16]
replicates: 2e4
