def write_outputs(*a):
    pass
