"""The commands. Nothing outside this package knows Hydra."""
