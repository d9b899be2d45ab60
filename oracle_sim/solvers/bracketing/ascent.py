"""A good feasible score, by projected gradient descent from many starts.

The loss is smoothed by a box whose width shrinks along with the step. A step is two matrix products over all
starts and replicates. Here the ball is |u| <= 1, and its scores are `features` @ u.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from oracle_sim.backend.lanes import keep, snapped
from oracle_sim.checks import Floats
from oracle_sim.problem.curves import Curve
from oracle_sim.solvers.protocol import Weights


def starts_for(features: Floats, count: int) -> Floats:
    """0, and points of the sphere. They are made from scores, so the features' basis does not matter."""
    starts = features.T @ np.random.default_rng(0).standard_normal((len(features), count))
    return starts * ((np.arange(count) > 0) / np.maximum(np.linalg.norm(starts, axis=0), 1e-100))


def _scores(features: Array, u: Array) -> Array:
    return keep((features @ u.reshape(len(u), -1)).reshape(len(features), *u.shape[1:]))


def _into_ball(u: Array) -> Array:
    return u / jnp.maximum(jnp.sqrt((u**2).sum(axis=0)), 1.0)


def descend(
    features: Float[Array, "m rank"],
    starts: Float[Array, "rank starts"],
    curve: Curve,
    weights: Weights,
    price: Array,
    steps: int,
) -> Float[Array, "rank starts B"]:
    """Where each start leads, for sum_c w_c l_c + price |u|^2."""
    (m, rank), count, batch = features.shape, starts.shape[1], weights.shape[-1]
    minus, plus = weights[:, None, 0], weights[:, None, 1]
    reach = jnp.sqrt((features**2).sum(axis=1).max())
    # Some starts lie on the sphere and see the loss from afar; others lie about as far out as it changes.
    sizes = jnp.minimum(3 * curve.unit / reach, 1.0) ** (jnp.arange(count) % 4 / 3)[:, None]
    widest, narrowest = 0.25 * reach * sizes, 0.005 * jnp.minimum(reach, curve.unit)

    def step(number: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        (u, momentum), progress = state, number / (steps - 1)
        width, v = widest * (narrowest / widest) ** progress**1.7, _scores(features, u)
        rise = minus * (curve.at(-v - width) - curve.at(width - v)) + plus * (
            curve.at(v + width) - curve.at(v - width)
        )
        gradient = (features.T @ keep(rise).reshape(m, -1)).reshape(u.shape) / (2 * width) + 2 * price * u
        momentum = keep(0.5 * momentum + gradient)
        size = jnp.sqrt((momentum**2).sum(axis=0))
        u = u - momentum * jnp.where(size > 1e-11, jnp.maximum(1.5 * width / reach, 1e-4) / size, 0.0)
        return keep(snapped(_into_ball(u))), momentum

    u = jnp.broadcast_to(starts[..., None] * sizes, (rank, count, batch))
    return lax.fori_loop(0, steps, step, (u, jnp.zeros_like(u)))[0]


def best_of(
    features: Float[Array, "m rank"],
    u: Float[Array, "rank count B"],
    curve: Curve,
    weights: Weights,
    price: Array,
) -> Float[Array, "rank B"]:
    """The first of the best, once they are pulled into the ball. It is 0 unless another is better."""
    u = jnp.concatenate([jnp.zeros_like(u[:, :1]), _into_ball(u)], axis=1)
    minus, plus = curve(_scores(features, u))
    risks = (weights[:, None, 0] * minus + weights[:, None, 1] * plus).sum(axis=0)
    values = risks + price * (u**2).sum(axis=0)
    best = (values <= values.min(axis=0) + 1e-13).argmax(axis=0)
    return jnp.take_along_axis(u, best[None, None], axis=1)[:, 0]
