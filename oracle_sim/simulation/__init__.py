"""From settings to tallies: the grid, the compiled program, blocks, and one replicate again."""
