"""Zero-one and margin loss for any kernel, from the list of all achievable loss vectors.

The list does not depend on the sample. In order of norm, every ball is a prefix of it, so a batch
takes one matrix product, in tiles that stay in the cache.
"""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float

from oracle_sim.backend import loops, tuning
from oracle_sim.backend.lanes import Leaf, fold, greater, keep, lesser
from oracle_sim.checks import ON_SPHERE, ROUNDING
from oracle_sim.errors import InputError
from oracle_sim.problem import Problem
from oracle_sim.problem.kernels.protocol import condition
from oracle_sim.solvers import patterns
from oracle_sim.solvers.margin_patterns import margin_patterns
from oracle_sim.solvers.protocol import Bracket, Declined, Grid, Limits, Offer, Optimum, Solver, Weights

MAX_PATTERNS, MAX_POINTS = 200_000, 500
# Listing takes about one small quadratic program for each pattern of each prefix of the points.
_MAX_PROGRAMS = 1_000_000


def _most_patterns(problem: Problem, m: int) -> int:
    """The patterns that m points in general position have, at any norm: faces of a hyperplane arrangement."""
    if problem.loss.ignores_scale:
        return 1 + 2 * sum(math.comb(m - 1, i) for i in range(problem.rank))
    return sum(math.comb(m, i) * 2**i for i in range(problem.rank + 1))


def _listed(problem: Problem, radius: float) -> patterns.Patterns:
    try:
        if margin := problem.loss.threshold:
            return margin_patterns(problem, margin, radius, MAX_PATTERNS)
        return patterns.sign_patterns(problem.span, MAX_PATTERNS)
    except patterns.TooManyPatterns:
        raise InputError(
            f"the ball of radius {radius:.4g} has more than {MAX_PATTERNS:,} patterns, the catalogue's "
            "limit. Use solver=auto, a smaller R or a larger lam."
        ) from None


class Catalogue(Solver):
    """N patterns in the order of the tie rule, padded to whole tiles with ones that no ball admits."""

    losses: Float[Leaf, "N m 2"]
    norm2: Float[Leaf, " N"]
    entry: Float[Leaf, " N"]  # the least squared radius whose ball has the pattern
    reached: Bool[Leaf, " N"]
    score: Float[Leaf, "N m"]
    negative: Bool[Leaf, "N m"]
    brackets = False

    @classmethod
    def offer(cls, problem: Problem, asked: bool) -> Offer | Declined:
        m = problem.m
        if not problem.loss.jumps:
            return Declined("the catalogue serves zero-one and margin loss only")
        if m > MAX_POINTS:
            return Declined(f"the catalogue takes at most {MAX_POINTS} points", too_large=True)
        fits, programs = 0, 0
        while fits < m:
            programs += (count := _most_patterns(problem, fits + 1))
            if count > MAX_PATTERNS or programs > _MAX_PROGRAMS:
                break
            fits += 1
        if fits < m and not asked:  # if asked, it tries: a small ball may hold few patterns
            return Declined(
                f"at rank {problem.rank} the catalogue takes at most {fits} points", too_large=True
            )
        count = min(_most_patterns(problem, m), MAX_PATTERNS)
        reason = f"at most {count:,} loss vectors are achievable"
        return Offer(reason, 1e-10 * count * (m + 8), 88 + 48 * m, patterns=count)

    @classmethod
    def is_delicate(cls, problem: Problem) -> bool:
        if problem.loss.ignores_scale:
            return problem.strictly_positive and np.linalg.cond(problem.gram) > 1e14
        return problem.needs_digits or condition(problem.features) > 1e9

    @classmethod
    def prepare(cls, problem: Problem, limits: Limits) -> "Catalogue":
        found, margin = _listed(problem, limits.radius), problem.loss.threshold
        losses = problem.loss(found.states * (margin or 1))
        negative = found.score < -ROUNDING * margin if margin else found.states < 0
        # A norm that is only approached must lie strictly inside the sphere.
        entry = np.where(found.reached, found.norm2 / (1 + ON_SPHERE), found.norm2 / (1 - ON_SPHERE) + 1e-300)
        norms = np.unique(found.norm2)
        distinct = norms[np.diff(norms, prepend=-1) > ROUNDING * norms]  # up to rounding
        size = np.searchsorted(distinct, found.norm2, side="right")
        order = np.lexsort([*-found.states.T[::-1], *negative.T[::-1], found.reached == 0, size])
        # Rounding the length up to a power of two lets similar problems share one compilation.
        padding = max(tuning.CPU.patterns_at_once, 1 << (len(order) - 1).bit_length()) - len(order)

        def arranged(values: np.ndarray, fill: float = 0) -> np.ndarray:
            return np.pad(values[order], [(0, padding)] + [(0, 0)] * (values.ndim - 1), constant_values=fill)

        columns = (losses, found.norm2, entry, found.reached, found.score, negative)
        return cls(*(arranged(column, np.inf if column is entry else 0) for column in columns))

    @property
    def _tile(self) -> int:
        return min(len(self.entry), tuning.current().patterns_at_once)

    def _risks(self, tile: Array, weights: Array) -> Array:
        """(tile, B)"""
        losses = lax.dynamic_slice_in_dim(self.losses, tile * self._tile, self._tile)
        return keep(losses.reshape(self._tile, -1) @ weights.reshape(-1, weights.shape[-1]))

    def _tiles(self, admitted: Array) -> Array:
        """How many tiles hold the patterns admitted (G, N) by any of G balls."""
        return jnp.max(jnp.where(admitted, jnp.arange(admitted.shape[1]), 0)) // self._tile + 1

    def _first_best(self, weights: Array, lam: Array, admitted: Array) -> Optimum:
        penalty = keep(jnp.where(admitted, lam[:, None] * self.norm2, jnp.inf))
        tiles = self._tiles(admitted)

        def objective(tile: Array) -> Array:
            return (
                self._risks(tile, weights)
                + lax.dynamic_slice_in_dim(penalty, tile * self._tile, self._tile, 1)[..., None]
            )

        def lower(tile: Array, least: Array) -> Array:
            return lesser(least, fold(objective(tile), axis=1, op=lesser))

        def earlier(tile: Array, first: Array) -> Array:
            index = (tile * self._tile + jnp.arange(self._tile, dtype=float))[:, None]
            tied = jnp.where(objective(tile) <= least[:, None] + ROUNDING, index, jnp.inf)
            return lesser(first, fold(tied, axis=1, op=lesser))

        nothing = jnp.full((len(lam), weights.shape[-1]), jnp.inf)
        least = loops.up_to(tiles, len(self.entry) // self._tile, lower, nothing)
        first = loops.up_to(tiles, len(self.entry) // self._tile, earlier, nothing).astype(int)
        losses = keep(self.losses[first]).transpose(3, 0, 2, 1)
        score, negative = self.score[first].swapaxes(1, 2), self.negative[first].swapaxes(1, 2)
        return Optimum(
            least, least, self.norm2[first], self.reached[first], score, negative, (losses[0], losses[1])
        )

    def minimize(self, weights: Weights, lam: Grid, radius: Grid) -> Optimum:
        return self._first_best(weights, lam, self.entry <= radius[:, None] ** 2)

    def supremum(self, discrepancy: Weights, radii: Grid) -> Bracket:
        admitted = keep(self.entry <= radii[:, None] ** 2)

        def higher(tile: Array, top: Array) -> Array:
            sizes = self._risks(tile, discrepancy)
            inside = lax.dynamic_slice_in_dim(admitted, tile * self._tile, self._tile, 1)

            def whole() -> Array:
                return jnp.where(inside[:, :1], fold(jnp.abs(sizes), op=greater), 0.0)

            def by_ball() -> Array:
                return fold(jnp.where(inside[..., None], jnp.abs(sizes), 0.0), axis=1, op=greater)

            # Only a tile that some sphere cuts through needs a maximum for each ball.
            return greater(top, loops.shortcut((inside == inside[:, :1]).all(), whole, by_ball))

        top = loops.up_to(
            self._tiles(admitted),
            len(self.entry) // self._tile,
            higher,
            jnp.zeros((len(radii), discrepancy.shape[-1])),
        )
        return Bracket(top, top)

    def log_patterns(self, radius: float) -> float:
        return math.log(np.count_nonzero(self.entry <= radius**2))
