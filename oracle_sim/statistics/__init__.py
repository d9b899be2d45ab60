"""What is tallied over replicates, how it merges, and its columns."""

from oracle_sim.statistics.kinds import Largest, Least, Mean, Rate

__all__ = ["Largest", "Least", "Mean", "Rate"]
