"""The convex relaxation of a branch-and-bound node, and one active-set step on its dual.

A node confines each score v_j to an interval, on which the objective's term psi_j is piecewise
linear. For any multipliers alpha and any mu >= lam,

    sum_j min_t (psi_j(t) + alpha_j t)  -  alpha' K alpha / (4 mu)  -  (mu - lam) r^2

is a lower bound on the node. The bound holds for whatever alpha the step returns, so a step that
rounding spoils costs time and never correctness. L counts lanes, each with a search of its own.
"""

import operator
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from oracle_sim.backend.lanes import Leaf, apply, bordered, fold, greater, keep, lesser, settle

# A proximal term, relative to K_jj, that keeps each step defined when the Gram matrix is singular.
_PROXIMAL = 1e-14
# The range of mu r^2. Twice its floor is all that the bound loses when the ball does not bind.
_LEAST_PENALTY, _MOST_PENALTY, _LEAP_PENALTY = 5e-14, 1e5, 1e10


class Geometry(NamedTuple):
    features: Float[Leaf, "m rank"]  # with K = features features'
    gram: Float[Leaf, "m m"]
    kappa: Float[Leaf, "m 1"]  # sqrt(K_jj)


class Terms(NamedTuple):
    """Each psi_j: its values (m, L) at the knots, linear between them and flat outside."""

    knots: Array | list[Array]  # shared, or each (m, L)
    values: list[Array]

    def __call__(self, t: Array) -> Array:
        rates = keep([1 / (end - start) for start, end in pairwise(self.knots)])
        value = self.values[0]
        for k, (start, end) in enumerate(zip(self.values, self.values[1:], strict=False)):
            value = jnp.where(
                t > self.knots[k], start + (end - start) * ((t - self.knots[k]) * rates[k]), value
            )
        return keep(jnp.where(t >= self.knots[-1], self.values[-1], value))


class Envelope(NamedTuple):
    """The vertices (t, y) of psi_j on the node, from left to right, and its convex envelope.

    `kinks[k]` is minus the envelope's slope between vertices k and k + 1: the multiplier at which the
    minimizer of psi_j(t) + alpha_j t passes from one side to the other.
    """

    t: list[Array]
    y: list[Array]
    kinks: list[Array]

    def floor(self, alpha: Array) -> Array:
        """min_t psi_j(t) + alpha_j t"""
        return keep(reduce(lesser, [y + alpha * t for t, y in zip(self.t, self.y, strict=True)]))

    def minimizers(self, alpha: Array) -> tuple[Array, Array]:
        """The leftmost and rightmost t that reach the floor. They differ only when alpha is on a kink."""
        left = right = self.t[0]
        for kink, t in zip(self.kinks, self.t[1:], strict=True):
            left, right = jnp.where(kink > alpha, t, left), jnp.where(kink >= alpha, t, right)
        return keep((left, right))

    def next_kink(self, alpha: Array, rising: Array) -> Array:
        above = reduce(lesser, [jnp.where(kink > alpha, kink, jnp.inf) for kink in self.kinks])
        below = reduce(greater, [jnp.where(kink < alpha, kink, -jnp.inf) for kink in self.kinks])
        return keep(jnp.where(rising, above, below))

    def kink_at(self, score: Array) -> Array:
        """The multiplier of the envelope's piece that holds `score`, or of the nearest piece."""
        alpha = jnp.zeros_like(score)
        for kink, start, end in zip(self.kinks, self.t, self.t[1:], strict=False):
            alpha = jnp.where((end > start) & ((start <= score) | (start == self.t[0])), kink, alpha)
        return alpha


def envelope(terms: Terms, low: Array, high: Array) -> Envelope:
    at_low, at_high = terms(low), terms(high)
    inner = list(zip(terms.knots, terms.values, strict=True))
    t = [low, *keep([lesser(greater(knot, low), high) for knot, _ in inner]), high]
    y = [
        at_low,
        *keep([jnp.where(k <= low, at_low, jnp.where(k >= high, at_high, v)) for k, v in inner]),
        at_high,
    ]

    def descent(i: int, j: int) -> Array:  # a vertex that coincides with an end is never the minimizer
        return jnp.where(t[j] > t[i], (y[i] - y[j]) / (t[j] - t[i]), jnp.where(t[i] > low, -jnp.inf, jnp.inf))

    # Isotonic regression's formula, kinks[k] = min over i <= k of max over j > k, needs no scan.
    kinks: list[Array] = []
    steepest: list[Array] = []
    for k in reversed(range(len(t) - 1)):
        steepest = keep([reduce(greater, [descent(i, k + 1), *steepest[i : i + 1]]) for i in range(k + 1)])
        kinks.insert(0, keep(reduce(lesser, steepest)))
    return Envelope(t, y, kinks)


def _solve(geometry: Geometry, free: Array, first: Array, second: Array) -> tuple[Array, Array]:
    """Solve (K + proximal) x = b on each lane's `free` points, for two b (m, L); x is 0 on the others."""
    m = len(free)
    ridge = keep(_PROXIMAL * geometry.kappa**2 + 1e-100)
    free, first, second = settle((free, first, second))
    # Gaussian elimination, a row at a time. A row that is not free is zeroed, so it eliminates nothing.
    rows: list[Array] = []  # row k holds the two right-hand sides, then columns m - 1 down to k
    scaled: list[Array] = []
    columns = keep(jnp.pad(geometry.gram[:, ::-1], [(0, 0), (2, 0)]))
    for k in range(m):
        row = bordered(first[k], second[k], columns[k, : m - k + 2], m + 2)
        for above, factors in zip(rows, scaled, strict=True):
            row -= factors[: m - k + 2] * above[m - k + 1]
        rows.append(keep(row))
        inverse = keep(jnp.where(free[k], 1 / (greater(rows[k][-1], 0.0) + ridge[k]), 0.0))
        scaled.append(keep(rows[k] * inverse))
    solution: list[Array] = []
    for row in reversed(scaled):
        solution.append(
            keep(reduce(operator.sub, [row[:2], *(x * row[2 + i] for i, x in enumerate(solution))]))
        )
    first, second = (jnp.stack([x[side] for x in reversed(solution)]) for side in (0, 1))
    return keep((first, second))


class Step(NamedTuple):
    alpha: Float[Array, "m L"]
    blocked: Bool[Array, " L"]  # a multiplier met a kink before the step's end
    floor: Float[Array, "m L"]  # min_t psi_j(t) + alpha_j t
    bound: Float[Array, " L"]  # the lower bound at alpha
    mu: Float[Array, " L"]  # the mu that is best for alpha
    centre: Float[Array, "m L"]  # the score K alpha / (2 mu)
    theta: Float[Array, "rank L"]  # the minimizer on the face, which may leave the ball


def ascend(
    geometry: Geometry,
    hull: Envelope,
    alpha: Array,
    free: Array,
    target: Array,
    lam: Array,
    r: Array,
    leap: Array,
) -> Step:
    """Maximize the bound over the `free` multipliers, whose scores sit at `target`, up to the first kink."""
    features = geometry.features
    pull = apply(features.T, alpha)
    reach, cancel = _solve(geometry, free, target, apply(features, pull))
    # The face's minimizer is base + drift / (2 mu), in orthogonal parts, so mu has a closed form.
    base, drift = apply(features.T, reach), keep(pull - apply(features.T, cancel))
    room = r**2 - fold(target * reach)
    drift2 = fold(drift**2) + _PROXIMAL * fold((geometry.kappa * cancel) ** 2)
    binding = jnp.where(room > 0, jnp.sqrt(drift2 / room) / 2, jnp.inf)
    penalty = jnp.where(leap, _LEAP_PENALTY, jnp.clip(binding * r**2, _LEAST_PENALTY, _MOST_PENALTY))
    mu = keep(greater(lam, penalty / r**2))
    theta = keep(base + drift * keep(0.5 / mu))

    direction = keep(2 * mu * reach - cancel)
    stop = hull.next_kink(alpha, direction > 0)
    length = keep(jnp.where(direction != 0, (stop - alpha) / direction, jnp.inf))
    shortest = fold(length, op=lesser)
    alpha = keep(jnp.where(length <= lesser(shortest, 1.0), stop, alpha + lesser(shortest, 1.0) * direction))

    pull, floor = apply(features.T, alpha), hull.floor(alpha)
    size2 = fold(pull**2)
    mu = keep(greater(jnp.sqrt(size2) / (2 * r), lam + 1e-200))
    rounding = 4e-16 * r * geometry.kappa * jnp.abs(alpha)
    bound = keep(fold(floor - rounding) - size2 / (4 * mu) - (mu - lam) * r**2)
    return Step(alpha, shortest <= 1, floor, bound, mu, keep(apply(features, pull) * keep(0.5 / mu)), theta)
