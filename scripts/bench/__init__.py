"""The baselines and the rows of scripts/benchmark.py."""
