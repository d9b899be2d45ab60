"""Users' files and frames, as arrays."""
