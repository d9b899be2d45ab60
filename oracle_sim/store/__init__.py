"""The run folder and its migrations."""
