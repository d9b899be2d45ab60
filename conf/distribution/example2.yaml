name: example2
