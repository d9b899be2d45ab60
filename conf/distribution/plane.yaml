name: plane
m: 12
seed: 0  # of the points and their masses
