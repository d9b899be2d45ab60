name: arrays
points: ???
probabilities: ???  # a row per point: y = -1, y = +1
