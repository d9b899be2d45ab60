name: example1
