name: example3
