"""Closed forms for problems that separate by point, in O(m) and without forming K.

They serve K = k I under margin and ramp loss, and any full-rank K under zero-one loss. A score that
leaves 0 at point j takes the side of the heavier label there, and removes up to that label's
weight, the point's gain, from the objective.
"""

import math
from abc import abstractmethod

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy.special import gammaln, logsumexp

from oracle_sim.backend import loops
from oracle_sim.backend.lanes import FEW, apart, fold, greater, keep, lesser, sums
from oracle_sim.checks import ON_SPHERE, ROUNDING
from oracle_sim.problem import Problem
from oracle_sim.solvers.protocol import Bracket, Declined, Grid, Limits, Offer, Optimum, Solver, Weights

_MOST_RANKED = 500  # points whose Gram matrix is factored just to learn its rank


def _prefers_negative(weights: Array) -> Array:
    return weights[:, 0] > weights[:, 1] + ROUNDING


class Diagonal(Solver):
    brackets = False

    @classmethod
    def offer(cls, problem: Problem, asked: bool) -> Offer | Declined:
        m, loss = problem.m, problem.loss
        if loss.ignores_scale:
            if not (problem.strictly_positive or (m <= _MOST_RANKED and problem.rank == m)):
                return Declined("a closed form under zero-one loss needs a Gram matrix of full rank")
            reason = "the Gram matrix has full rank, so every pattern of signs is achievable"
        elif (loss.threshold or loss.ramp_margin) and problem.separable:
            reason = "the Gram matrix is diagonal, so the problem separates by point"
        else:
            return Declined("a closed form needs the delta kernel or one point, and margin or ramp loss")
        return Offer(reason, 8e-9 + 1.2e-9 * m, 32 * m)

    @classmethod
    def prepare(cls, problem: Problem, limits: Limits) -> Solver:
        loss = problem.loss
        if margin := loss.threshold or loss.ramp_margin:
            return (BestPoints if loss.jumps else WaterFilling)(
                margin, (margin / problem.kappa) ** 2, problem.m
            )
        return FreeSigns()


class FreeSigns(Diagonal):
    """Zero-one loss with full rank: every ball of positive radius has every pattern of signs."""

    def minimize(self, weights: Weights, lam: Grid, radius: Grid) -> Optimum:
        negative = _prefers_negative(weights) & (radius > 0)[:, None, None]
        value = fold(jnp.where(negative, weights[:, 1], weights[:, 0]), axis=1)
        attained = ~fold(negative, axis=1, op=jnp.logical_or)
        losses = (1.0 * ~negative, 1.0 * negative)
        return Optimum(
            value, value, jnp.zeros_like(value), attained, jnp.zeros(negative.shape), negative, losses
        )

    def fit(self, frequencies: Weights, lam: Grid) -> Optimum:
        return self.minimize(frequencies, lam, jnp.ones_like(lam))

    def supremum(self, discrepancy: Weights, radii: Grid) -> Bracket:
        anywhere = fold(jnp.abs(discrepancy[:, 1] - discrepancy[:, 0])) / 2
        deviation = jnp.where(radii[:, None] > 0, anywhere, jnp.abs(fold(discrepancy[:, 0])))
        return Bracket(deviation, deviation)


class _Separable(Diagonal):
    """Scores are +-margin u_j with u in [0, 1]^m, and the ball is |u|^2 <= capacity."""

    margin: float
    cost: float  # the squared norm of a score that is at the margin at one point
    m: int = eqx.field(static=True)

    @abstractmethod
    def _shares(self, gains: Array, price: Array, capacity: Array | None) -> Array:
        """The u that maximizes sum gains u - price |u|^2, for gains (m, B) and the rest (G, 1, 1)."""

    @abstractmethod
    def _best_gains(self, gains: Array, capacities: Array) -> Array:
        """max sum gains u, (G, B), for ascending capacities (G,)."""

    def _optimum(self, weights: Array, lam: Array, capacity: Array | None) -> Optimum:
        side = keep(_prefers_negative(weights))
        gains = keep(jnp.maximum(jnp.where(side, weights[:, 0], weights[:, 1]), 0.0))
        u = self._shares(gains, (lam * self.cost)[:, None, None], capacity)
        size2, gained = sums(lambda u, gains: [u**2, gains * u], u, gains[None], axis=1)
        (total,) = sums(lambda minus, plus: [minus + plus], weights[:, 0], weights[:, 1])
        norm2 = self.cost * size2
        value = keep(total - gained + lam[:, None] * norm2)
        score = self.margin * jnp.where(side, -u, u) + 0.0
        losses = (jnp.where(side, 1 - u, 1.0), jnp.where(side, 1.0, 1 - u))
        return Optimum(value, value, norm2, jnp.ones_like(value, bool), score, score < 0, losses)

    def minimize(self, weights: Weights, lam: Grid, radius: Grid) -> Optimum:
        return self._optimum(weights, lam, (radius**2 / self.cost)[:, None, None])

    def fit(self, frequencies: Weights, lam: Grid) -> Optimum:
        return self._optimum(frequencies, lam, None)

    def supremum(self, discrepancy: Weights, radii: Grid) -> Bracket:
        minus, plus = discrepancy[:, 0], discrepancy[:, 1]
        signs = keep(
            [jnp.maximum(jnp.maximum(minus, plus), 0.0), jnp.maximum(-jnp.minimum(minus, plus), 0.0)]
        )
        deviation = keep(greater(*(self._best_gains(gains, radii**2 / self.cost) for gains in signs)))
        return Bracket(deviation, deviation)


class WaterFilling(_Separable):
    """Ramp loss: u_j = min(1, gain_j / level), at the least level that the ball and the penalty allow."""

    def _shares(self, gains: Array, price: Array, capacity: Array | None) -> Array:
        level = 2 * price
        if capacity is not None:
            ball = jax.vmap(lambda c: _lower_level(gains, c, _dry(gains)[0])[0])(capacity[:, 0, 0])
            level = jnp.where(capacity > 0, greater(level, jnp.sqrt(ball)[:, None]), jnp.inf)
        return jnp.minimum(gains * keep(1 / greater(level, 1e-300)), 1.0)

    def _best_gains(self, gains: Array, capacities: Array) -> Array:
        gains = apart(gains)
        dry, everything = _dry(gains)

        def binding(ball: Array | int, start: _Level) -> tuple[Array, _Level]:
            """It may start from the level of any smaller ball."""
            level2, full, rest = lowered = _lower_level(gains, capacities[ball], start)
            (filled,) = sums(lambda x: [jnp.where(x**2 > level2, x, 0.0)], gains)
            return filled + jnp.sqrt(rest * greater(capacities[ball] - full, 0.0)), lowered

        # In the smallest balls no u reaches 1, and in the largest all do.
        simple = jnp.where(capacities[:, None] < self.m, jnp.sqrt(dry[2] * capacities[:, None]), everything)
        first, last = (capacities <= 1).sum(), (capacities < self.m).sum()
        return loops.revised(simple, first, last, binding, dry, small=self.m <= FEW)


# The squared level, how many gains lie above it, and the sum of squares of the others; each (B,).
_Level = tuple[Array, Array, Array]


def _dry(gains: Array) -> tuple[_Level, Array]:
    """The level that no gain reaches, and the sum of the gains."""
    squares, total = sums(lambda x: [x**2, x], gains)
    return (jnp.full_like(total, jnp.inf), jnp.zeros_like(total), squares), total


def _lower_level(gains: Array, capacity: Array, start: _Level) -> _Level:
    """Solve sum min(1, gains^2 / level2) = capacity from above.

    Each pass solves it for the points now at 1, which adds to them, so it ends exactly. It takes a few
    passes, where a sort would cost more than the rest of the job.
    """

    def once(state: _Level) -> tuple[_Level, Array]:
        before, full, rest = state
        level2 = lesser(rest / (capacity - full), before)
        level2 = keep(jnp.where(capacity >= len(gains), 0.0, jnp.where(capacity > full, level2, before)))
        now, rest = sums(
            lambda x: [jnp.where(x**2 > level2, 1.0, 0.0), jnp.where(x**2 <= level2, x**2, 0.0)], gains
        )
        return (level2, now, rest), (now > full).any()

    return loops.until_settled(once, start, len(gains))


class BestPoints(_Separable):
    """Margin loss: u_j is 0 or 1, and the ball takes the floor(capacity) largest gains."""

    def _shares(self, gains: Array, price: Array, capacity: Array | None) -> Array:
        taken = gains > price + ROUNDING
        if capacity is not None:
            taken &= jnp.argsort(jnp.argsort(-gains, axis=0), axis=0) < jnp.floor(capacity * (1 + ON_SPHERE))
        return jnp.where(taken, 1.0, 0.0)

    def _best_gains(self, gains: Array, capacities: Array) -> Array:
        def above(pivot: Array | float) -> Array:
            return jnp.stack(sums(lambda x: [jnp.where(x > pivot, y, 0.0) for y in (1.0, x)], gains))

        def mean_between(many: Array, few: Array) -> Array:
            return keep((many[1] - few[1]) / greater(many[0] - few[0], 1.0))

        positive = above(0.0)

        def largest(k: Array) -> Array:
            """Quickselect, with the mean as pivot. `many` and `few` count and sum the gains above two
            pivots that straddle the k-th largest."""

            def split(state: tuple[Array, Array]) -> tuple[tuple[Array, Array], Array]:
                many, few = state
                new = keep(above(mean_between(many, few)))
                moved = keep((new[0] < many[0]) & (new[0] > few[0]) & (many[0] > k) & (few[0] < k))
                many, few = (
                    jnp.where(moved & (new[0] > k), new, many),
                    jnp.where(moved & (new[0] <= k), new, few),
                )
                return (many, few), moved.any()

            start = positive, jnp.zeros_like(positive)
            many, few = loops.until_settled(split, start, self.m, (k > 0) & (k < self.m))
            return few[1] + (lesser(k, many[0]) - few[0]) * mean_between(many, few)

        return lax.map(largest, jnp.floor(capacities * (1 + ON_SPHERE)))

    def log_patterns(self, radius: float) -> float:
        k = np.arange(int(min(self.m, radius**2 / self.cost * (1 + ON_SPHERE))) + 1)
        return float(
            logsumexp(gammaln(self.m + 1) - gammaln(k + 1) - gammaln(self.m - k + 1) + k * math.log(2))
        )
