"""Narrowing a node's intervals, and picking where to split it."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from oracle_sim.backend.lanes import first_largest, fold, greater, keep, lesser, snapped
from oracle_sim.solvers.relaxation import Envelope, Geometry, Step, Terms


def narrow(
    geometry: Geometry, hull: Envelope, step: Step, incumbent: Array, blur: Array | float
) -> tuple[Array, Array]:
    """The smallest intervals (m, L) that keep every score better than the incumbent.

    A score with v_j = t costs at least the bound, plus psi_j(t) + alpha_j t above its floor, plus
    mu (t - centre_j)^2 / K_jj. On each piece of psi_j that is one quadratic inequality. A true score may
    lie up to `blur` from the piece whose value it has.
    """
    spread = keep(geometry.kappa**2 * keep(0.5 / step.mu))
    room = incumbent - step.bound + 1e-14 + blur * jnp.abs(step.alpha)
    low, high = hull.t[-1], hull.t[0]
    for start, end, first, last in zip(hull.t, hull.t[1:], hull.y, hull.y[1:], strict=False):
        slope = keep(jnp.where(end > start, (last - first) / (end - start), 0.0) + step.alpha)
        at_centre = first + step.alpha * start - step.floor + slope * (step.centre - start)
        shift = slope * spread
        half = keep(jnp.sqrt(shift**2 + 2 * spread * (room - at_centre)) * (1 + 1e-14) + blur)
        left, right = greater(step.centre - shift - half, start), lesser(step.centre - shift + half, end)
        alive = (half >= 0) & (left <= right)
        low, high = keep(
            (jnp.where(alive, lesser(left, low), low), jnp.where(alive, greater(right, high), high))
        )
    trusted = low <= high
    return keep((jnp.where(trusted, low, hull.t[0]), jnp.where(trusted, high, hull.t[-1])))


class Cut(NamedTuple):
    merit: Float[Array, " L"]  # positive if a split can raise the bound; negative if nothing is left to split
    point: Bool[Array, "m L"]  # a mask with one point a lane
    knot: Float[Array, "m L"]


def choose_cut(terms: Terms, hull: Envelope, step: Step, score: Array, left: Array, right: Array) -> Cut:
    """Split where psi_j at `score` is farthest above its envelope, at the highest knot of that piece."""
    cut, height = jnp.zeros_like(score), jnp.full_like(score, -2.0)
    for knot, value in zip(terms.knots, terms.values, strict=True):
        rise = jnp.where((knot > left) & (knot < right), value + step.alpha * knot - step.floor, -1.0)
        rise = jnp.where((knot > hull.t[0]) & (knot < hull.t[-1]), rise, -2.0)
        cut, height = jnp.where(rise > height, knot, cut), greater(rise, height)
    cut, height = keep((cut, height))
    excess = terms(score) + step.alpha * score - step.floor
    merit = jnp.where((height > 0) & (excess > 1e-14), excess * height, jnp.where(height > -2, 0.0, -1.0))
    return Cut(*first_largest(keep(merit)), cut)


def stationary(
    geometry: Geometry, slopes: Float[Array, "pieces G m B"], lam: Array, radius: Array
) -> Float[Array, "G 2 m B"]:
    """The least and largest score that a minimizer can have at each point, as shares of the ball's largest.

    Its scores are -K s / (2 mu), for some mu >= lam and some s_j among the slopes of psi_j, which include 0.
    """
    least, most = lesser(fold(slopes, op=lesser), 0.0), greater(fold(slopes, op=greater), 0.0)
    centre, spread = -geometry.gram @ (most + least), jnp.abs(geometry.gram) @ (most - least)
    scale = (4 * lam * radius)[:, None, None] * geometry.kappa
    # The thousandth covers rounding, and keeps the ends from binding.
    ends = (
        side * lesser(snapped(jnp.where(scale > 0, (spread + side * centre) / scale, 1.0) + 1e-3), 1.0)
        for side in (-1, 1)
    )
    return jnp.stack(list(ends), axis=1)
