name: xor
noise: 0.1
