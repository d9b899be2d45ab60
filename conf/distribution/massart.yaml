name: massart
m: 16
margin: 0.6  # |E[Y | x]|
