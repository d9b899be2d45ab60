name: sigmoid
scale: 1.0
