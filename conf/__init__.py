"""Hydra groups and presets, shipped as `oracle_sim.conf`."""
