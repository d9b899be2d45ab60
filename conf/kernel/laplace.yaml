name: laplace
bandwidth: 1.0
