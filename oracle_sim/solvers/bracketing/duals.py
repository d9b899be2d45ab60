"""What the bounds share: the maximum of a quadratic over the ball, and the steps that lower a bound."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from oracle_sim.backend.lanes import Tree, snapped

_MOMENTUM, _MEMORY = 0.7, 0.95


def ranges(gain: Float[Array, "m G B"]) -> Float[Array, "m B"]:
    """Over the nodes that each point can reach. At the others its gain is minus infinity."""
    return gain.max(axis=1) - jnp.where(jnp.isfinite(gain), gain, jnp.inf).min(axis=1)


def ball_maximum(b: Array, curvature: Array, softness: Array | float) -> tuple[Array, Array]:
    """An upper bound on the maximum over |u| <= 1 of b'u + sum_i curvature_i u_i^2, by weak duality.

    With it come the gaps nu - curvature_i of its multiplier nu. A `softness` keeps them from 0.
    """
    least = jnp.maximum(curvature.max(axis=0), 0.0)
    rest = least - curvature

    def halve(_: Array, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = jnp.sqrt(ends[0] * ends[1])
        outside = (b**2 / (4 * (rest + middle) ** 2) + softness / (rest + middle)).sum(axis=0) > 1
        return jnp.where(outside, middle, ends[0]), jnp.where(outside, ends[1], middle)

    _, high = lax.fori_loop(0, 24, halve, (jnp.full_like(least, 2.0**-30), jnp.full_like(least, 2.0**10)))
    return least + high + (b**2 / (4 * (rest + high))).sum(axis=0), rest + high


def adam(gradient: Callable[[Tree, Array], Tree], start: Tree, rates: Tree, steps: int) -> Tree:
    """Kingma and Ba's steps, shrinking to 0. `gradient` is also told the share of them that is done.

    It is written out so that gradients and iterates can be snapped.
    """

    def step(number: Array, state: tuple[Tree, Tree, Tree]) -> tuple[Tree, Tree, Tree]:
        x, momentum, spread = state
        slope = jax.tree.map(snapped, gradient(x, number / steps))
        momentum = jax.tree.map(lambda a, g: _MOMENTUM * a + (1 - _MOMENTUM) * g, momentum, slope)
        spread = jax.tree.map(lambda a, g: _MEMORY * a + (1 - _MEMORY) * g**2, spread, slope)
        pace = (1 - number / steps) * jnp.sqrt(1 - _MEMORY ** (number + 1)) / (1 - _MOMENTUM ** (number + 1))
        moves = jax.tree.map(
            lambda rate, a, s: pace * rate * a / (jnp.sqrt(s) + 1e-5), rates, momentum, spread
        )
        return jax.tree.map(lambda value, move: snapped(value - move), x, moves), momentum, spread

    zeros = jax.tree.map(jnp.zeros_like, start)
    return lax.fori_loop(0, steps, step, (start, zeros, zeros))[0]
