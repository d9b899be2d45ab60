"""Devices, compilation, and the building blocks of compiled programs."""
