name: delta
