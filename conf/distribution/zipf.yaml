name: zipf
m: 100
exponent: 1.5  # point j has mass proportional to j^-exponent
noise: 0.1  # the chance that its label is flipped
