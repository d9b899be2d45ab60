name: zero_one
