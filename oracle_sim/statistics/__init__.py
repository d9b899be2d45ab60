"""What is tallied over replicates, how it merges, and its columns."""
