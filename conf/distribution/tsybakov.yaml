name: tsybakov
m: 16
exponent: 1.0  # P(|E[Y | X]| <= t) is about t^exponent
