name: counts
points: ???
counts: ???  # a row per point: y = -1, y = +1
