name: gaussian
bandwidth: 1.0
