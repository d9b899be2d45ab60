"""The bound of `certificate` with no edges: q(z) = alpha'z + beta |z|^2, so each point is maximized alone.

It is the better bound where the penalty is heavy, or where neighbours' scores are nearly independent.
"""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from oracle_sim.backend.lanes import snapped
from oracle_sim.solvers.bracketing.duals import adam, ball_maximum, ranges


def bound(
    features: Float[Array, "m rank"],
    gain: Float[Array, "m G B"],
    nodes: Float[Array, " G"],
    price: Array,
    steps: int,
) -> Array:
    """The columns of `features` are orthogonal."""
    m, spectrum = len(features), (features**2).sum(axis=0)[:, None]
    top = jnp.maximum(spectrum.max(), 1.0)
    possible = jnp.isfinite(gain[:, 1:] + gain[:, :-1])
    slope = jnp.where(possible, jnp.diff(gain, axis=1), 0.0) / (nodes[1] - nodes[0])
    intercept = jnp.where(possible, gain[:, :-1] - slope * nodes[:-1, None], -jnp.inf)

    def sides(alpha: Array, log_beta: Array, softness: float) -> tuple[Array, Array, Array]:
        """The bound, and its slopes along alpha and beta."""
        beta, net = jnp.exp(log_beta), slope - alpha[:, None]
        z = jnp.clip(net * (0.5 / beta), nodes[:-1, None], nodes[1:, None])  # on each line of the gain
        values = intercept + z * (net - beta * z)
        best = values.max(axis=1, keepdims=True)
        tied = values >= best - 1e-12
        own = [jnp.where(tied, x, 0.0).sum(axis=1) / tied.sum(axis=1) for x in (z, z**2)]
        b = features.T @ alpha
        on_ball, gaps = ball_maximum(b, beta * spectrum - price, softness)
        size2 = (spectrum * ((b / (2 * gaps)) ** 2 + softness / gaps)).sum(axis=0)
        rounding = 1e-11 * (1 + jnp.abs(alpha).sum(axis=0) + m * beta)
        return (
            best.sum(axis=(0, 1)) + on_ball + rounding,
            features @ (b / (2 * gaps)) - own[0],
            size2 - own[1].sum(axis=0),
        )

    def gradient(x: tuple[Array, Array], progress: Array) -> tuple[Array, Array]:
        _, by_alpha, by_beta = sides(*x, 1e-3 / m)
        return by_alpha, by_beta

    # With alpha = 0, the penalty alone pays for this beta. For the delta kernel that is Lagrange's bound.
    alpha, rates = jnp.zeros_like(gain[:, 0]), (0.2 * (ranges(gain) + 1 / m), jnp.full_like(price, 0.4))
    tuned = adam(gradient, (alpha, snapped(jnp.log((price + 0.3) / top))), rates, steps)
    return jnp.fmin(sides(*tuned, 0.0)[0], sides(alpha, jnp.log(price / top + 1e-12), 0.0)[0])
