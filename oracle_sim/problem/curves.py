"""A loss as a function of u = y t, in the form that a compiled program evaluates."""

from abc import abstractmethod

import equinox as eqx
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from oracle_sim.backend.lanes import Leaf
from oracle_sim.backend.tracing import Traced
from oracle_sim.checks import ROUNDING

Pair = tuple[Array, Array]  # against y = -1 and y = +1
_PROBES = 32  # in each step of a grid, for a loss that is known by its values


class Curve(eqx.Module):
    unit: Float[Leaf, ""]  # about the change of score over which it does its falling

    @abstractmethod
    def at(self, u: Array) -> Array: ...

    def __call__(self, score: Array) -> Pair:
        return self.at(-score), self.at(score)

    @abstractmethod
    def sandwich(self, grid: Float[Array, " G"], blur: Array) -> tuple[Array, Array]:
        """Values on an even `grid` whose lines lie below, and above, the loss of every u within `blur`."""


class _Lipschitz(Curve):
    lipschitz: Float[Leaf, ""]

    def _around(self, grid: Array, probes: Float[Array, "G-1 probes"], slack: Array) -> tuple[Array, Array]:
        """`probes` lie in each step of the grid.

        The loss is no farther from its chord than at one, but by `slack`.
        """
        values, step = self.at(grid), grid[1] - grid[0]
        chord = values[:-1, None] + jnp.diff(values)[:, None] * (probes - grid[:-1, None]) / step
        below, above = (
            jnp.pad((side * (self.at(probes) - chord)).max(axis=1).clip(0), 1) for side in (-1, 1)
        )
        return (
            values - jnp.maximum(below[1:], below[:-1]) - slack,
            values + jnp.maximum(above[1:], above[:-1]) + slack,
        )


class Lines(_Lipschitz):
    knots: Float[Leaf, " knots"]
    values: Float[Leaf, " knots"]

    def at(self, u: Array) -> Array:
        slopes = jnp.diff(self.values) / jnp.diff(self.knots)
        pieces = (
            slopes[k] * (u.clip(self.knots[k], self.knots[k + 1]) - self.knots[k]) for k in range(len(slopes))
        )
        return sum(pieces, self.values[0])

    def sandwich(self, grid: Array, blur: Array) -> tuple[Array, Array]:
        return self._around(
            grid, jnp.clip(self.knots, grid[:-1, None], grid[1:, None]), self.lipschitz * blur
        )


class Smooth(_Lipschitz):
    """function(u / scale)"""

    scale: Float[Leaf, ""]
    traced: Traced = eqx.field(static=True)
    # Whether it is known never to rise, and to change ever more slowly away from u = 0.
    diminishing: bool = eqx.field(static=True, default=False)

    def at(self, u: Array) -> Array:
        return jnp.vectorize(self.traced.function)(u / self.scale).astype(float)

    def sandwich(self, grid: Array, blur: Array) -> tuple[Array, Array]:
        spacing = (grid[1] - grid[0]) / _PROBES
        # Less its chord, the loss is twice as steep at most, and no u is over half a spacing from a probe.
        return self._around(
            grid, grid[:-1, None] + spacing * jnp.arange(_PROBES + 1), self.lipschitz * (blur + spacing)
        )


class Step(Curve):
    threshold: Float[Leaf, ""]

    def at(self, u: Array) -> Array:
        return 1.0 * (u < self.threshold * (1 - ROUNDING))

    def __call__(self, score: Array) -> Pair:
        return jnp.where(self.threshold > 0, self.at(-score), score >= 0), self.at(score)  # 0 predicts +1

    def sandwich(self, grid: Array, blur: Array) -> tuple[Array, Array]:
        reach = (grid[1] - grid[0]) * (1 + 1e-9) + blur + 2 * ROUNDING * self.threshold
        return self.at(grid + reach), self.at(grid - reach)
