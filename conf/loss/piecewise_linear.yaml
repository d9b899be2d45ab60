name: piecewise_linear
knots: ???  # of y t, increasing
values: ???  # in [0, 1]
