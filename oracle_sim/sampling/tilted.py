"""Importance sampling for large deviations, from a mixture with an exact likelihood ratio.

The deviation is large when some loss vector l has a large |(Pn - P) l|, and the likeliest way to that
is a sample from P tilted by exp(theta l). The mixture has three parts, the last two on both sides
and at several strengths:

- P itself, which bounds every weight by 1 / its share;
- `Directions`: tilts along given loss vectors, the ones that dominate in the ball;
- `Corners`: a tilt along every corner of the loss vectors' hull, however many there are. It picks a
  corner of the loss point by point, so its density is a product.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.nn import logsumexp
from jaxtyping import Float, Int

from oracle_sim.backend import loops
from oracle_sim.backend.binomial import binomial
from oracle_sim.backend.bits import Stream
from oracle_sim.backend.lanes import Leaf, fold, greater, keep
from oracle_sim.sampling.protocol import Draws, Sampler


class Directions(NamedTuple):
    """D tilted distributions. The first is P."""

    log_share: Float[Leaf, " D"]
    log_tilt: Float[Leaf, "D m 2"]  # log q / p
    mass: Float[Leaf, "m D 3"]  # q at the point's two pairs, and at all later points


class Corners(NamedTuple):
    """For some points in turn: V strengths, at each point S corners, and K mean tilts of all later points."""

    log_tilt: Float[Leaf, "m V S 2"]  # such as theta times the corner's losses
    log_prior: Float[Leaf, "m V S"]
    log_later: Float[Leaf, "m V K"]
    later_prior: Float[Leaf, "m V K"]
    mass: Float[Leaf, "m V S*K 3"]  # the tilted masses, over the plain mass of this and all later points


def _pick(log_weights: Array, uniform: Array) -> Array:
    """An index down the first axis, with probability proportional to the weights."""
    running = jnp.cumsum(jnp.exp(log_weights - log_weights.max(axis=0)), axis=0)
    return (running < uniform * running[-1]).sum(axis=0)


def _log_total(logs: Float[Array, "V terms B"]) -> Array:
    if logs.shape[1] == 1:
        return logs[:, 0]
    top = keep(fold(logs, 1, greater))
    return top + jnp.log(fold(jnp.exp(logs - top[:, None]), 1))


# The point, the trials left, and the log likelihood ratio of each strength.
_State = tuple[Array, Array, Array]


class Tilted(Sampler):
    key: Leaf
    n: Leaf
    order: Int[Leaf, " m"]  # the points from heaviest to lightest, which is the order of all arrays here
    directions: Directions
    log_shares: Float[Leaf, " V"]  # of the strengths
    stretches: tuple[Corners, ...]  # of the points

    def draw(self, index: Array) -> Draws:
        directions = self.directions
        m, lanes, listed = len(self.order), jnp.arange(len(index)), len(directions.log_share)
        log_share = jnp.concatenate([directions.log_share, self.log_shares])
        running = jnp.cumsum(jnp.exp(log_share))
        component = loops.search(running, Stream(self.key, index, 3 * m).uniform(0) * running[-1])
        direction, strength = jnp.minimum(component, listed - 1), jnp.maximum(component - listed, 0)

        def one_point(state: _State, corners: Corners) -> tuple[_State, Array]:
            j, trials, log_ratio = state
            prior = corners.log_prior[..., None] + corners.later_prior[:, None]
            prior = prior.reshape(corners.mass.shape[:2])  # (V, S K)
            odds = keep(prior[..., None] + jnp.log(corners.mass.sum(axis=-1))[..., None] * trials)
            corner = _pick(odds[strength, :, lanes].T, Stream(self.key, index, 3 * j).uniform(0))
            mass = jnp.where(
                component < listed, directions.mass[j][direction].T, corners.mass[strength, corner].T
            )
            minus = binomial(Stream(self.key, index, 3 * j + 1), trials, mass[0], mass[1] + mass[2])
            plus = binomial(Stream(self.key, index, 3 * j + 2), trials - minus, mass[1], mass[2])
            rest = trials - minus - plus
            own = (
                corners.log_prior[..., None]
                + corners.log_tilt[..., :1] * minus
                + corners.log_tilt[..., 1:] * plus
            )
            later = corners.later_prior[..., None] + corners.log_later[..., None] * rest
            log_ratio += _log_total(keep(own)) + _log_total(later) - _log_total(odds)
            return (j + 1, rest, log_ratio), jnp.stack([minus, plus])

        state = (
            jnp.array(0),
            jnp.full(len(index), self.n, float),
            jnp.zeros((len(self.log_shares), len(index))),
        )
        pieces = []
        for stretch in self.stretches:
            state, drawn = lax.scan(one_point, state, stretch)
            pieces.append(drawn)
        counts = jnp.concatenate(pieces)
        by_directions = directions.log_tilt.reshape(listed, -1) @ counts.reshape(2 * m, -1)
        log_ratio = logsumexp(log_share[:, None] + jnp.concatenate([by_directions, state[2]]), axis=0)
        return Draws(counts[jnp.argsort(self.order)].astype(np.int32), jnp.exp(-log_ratio), -log_ratio)
