"""Samplers map replicate indices to cell counts, each index on its own."""

from typing import NamedTuple, Protocol

from jax import Array


class Draws(NamedTuple):
    counts: Array  # (m, 2, B)
    weight: Array | None  # (B,) a probability or likelihood ratio; None for plain Monte Carlo


class Sampler(Protocol):
    """A pytree, prepared on the host."""

    def draw(self, index: Array) -> Draws:
        """The replicates with these indices (B,)."""
