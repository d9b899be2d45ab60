# @package _global_
# The bound gives consistency when lam falls and R grows with n, and not when they are fixed.
distribution:
  m: 20

n: [1e2, 1e3, 1e4, 1e5, 1e6]
lam: [0.03, 0.3*n**-0.5]
R: [2, n**0.25]
replicates: 1e4
