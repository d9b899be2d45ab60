"""Certified global optima under piecewise-linear and margin loss, for any kernel."""

import math

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.spatial.distance import cdist

from oracle_sim.backend import tuning
from oracle_sim.backend.lanes import fold
from oracle_sim.checks import ON_SPHERE, THINNEST_CONE
from oracle_sim.problem import Problem
from oracle_sim.problem.kernels.protocol import condition
from oracle_sim.solvers.bracketing.ascent import starts_for
from oracle_sim.solvers.branching import stationary
from oracle_sim.solvers.protocol import (
    LONG_SEARCH,
    Bracket,
    Declined,
    Grid,
    Limits,
    Offer,
    Optimum,
    Solver,
    Weights,
)
from oracle_sim.solvers.relaxation import Geometry
from oracle_sim.solvers.scout import Scout
from oracle_sim.solvers.search import Found, Slivers, Space, Tasks, search

MAX_POINTS = 48
# From this many points on, a search saves more by a good start than it takes to find and compile one.
_PREPARED = 8
_THOROUGH = 16  # points from which a better start pays
# The margin loss is searched as a piecewise-linear one that jumps within this share of the margin.
# No score is taken from inside a jump, which keeps the middle state open.
_SLIVER = 1e-9


def _slivers_matter(problem: Problem) -> bool:
    """Whether a ball can hold a pattern of margins only by scores that are inside a sliver."""
    if problem.rank == problem.m:
        return problem.needs_digits
    features = problem.features
    apart = np.minimum(cdist(features, features), cdist(features, -features)) / (problem.kappa or 1)
    return condition(features) > 1e3 or bool(((apart > THINNEST_CONE) & (apart < 1e-6)).any())


def geometry_of(problem: Problem) -> Geometry:
    features = problem.features
    m, rank = features.shape
    # Zero columns round the rank up, so that similar problems share one compilation.
    features = np.pad(features, [(0, 0), (0, min(m, max(8, rank + -rank % 4)) - rank)])
    return Geometry(features, features @ features.T, np.linalg.norm(features, axis=1, keepdims=True))


class BranchAndBound(Solver):
    space: Space
    scout: Scout | None
    stepped: bool = eqx.field(static=True)  # margin loss
    budgeted = True

    @classmethod
    def offer(cls, problem: Problem, asked: bool) -> Offer | Declined:
        m = problem.m
        if problem.loss.pieces is None and not problem.loss.threshold:
            return Declined("branch-and-bound serves piecewise-linear and margin loss only")
        if m > MAX_POINTS:
            return Declined(f"branch-and-bound takes at most {MAX_POINTS} points", too_large=True)
        # Fitted to the Gaussian kernel on points in the plane: the search doubles with every 3.3 points,
        # and is a few times longer where the matrix is nearly singular.
        steps = 7 * 2 ** (0.3 * min(m, 4 * problem.rank + 4))
        spectrum = np.linalg.eigvalsh(problem.gram)
        steps *= 4 if problem.strictly_positive and spectrum[0] < 1e-8 * spectrum[-1] else 1
        seconds = steps * 1e-8 * (m + 1) * (m / 4 + 9)
        return Offer(
            "no closed form or small catalogue exists",
            seconds,
            64 * m + m**2,
            exponential=True,
            patience=LONG_SEARCH,
            compiling=1.5 + m / 4,
        )

    @classmethod
    def is_delicate(cls, problem: Problem) -> bool:
        return problem.loss.jumps and _slivers_matter(problem)

    @classmethod
    def tie_rule(cls, problem: Problem) -> int:
        """A search that starts from narrower intervals goes in another order."""
        return int(problem.loss.pieces is not None and problem.m >= _PREPARED)

    @classmethod
    def prepare(cls, problem: Problem, limits: Limits) -> "BranchAndBound":
        loss = problem.loss
        if loss.pieces:
            knots = across = loss.pieces.score_knots
            slivers = None
        else:
            knots = np.multiply(loss.threshold or 0, [-1, _SLIVER - 1, 1 - _SLIVER, 1])
            across, matter = knots[[1, 0, 3, 2]], _slivers_matter(problem)
            # At lower rank a pattern can be empty though its closure is not, as when two points have one
            # score.
            # A bound that paid for the slivers could never close there.
            slivers = Slivers((knots[3] - knots[2]) * (matter or problem.rank == problem.m), np.bool_(matter))
        space = Space(
            geometry_of(problem), knots, across, loss(knots), np.float64(limits.node_budget), slivers
        )
        scout = None
        if cls.tie_rule(problem) and loss.curve:
            starts, steps = (4, 20) if problem.m >= _THOROUGH else (1, 5)
            scout = Scout(loss.curve, starts_for(space.geometry.features, starts), steps, everywhere=False)
        return cls(space, scout, loss.jumps)

    def _witness(self, score: Array, norm2: Array, r: Array) -> tuple[Array, Array, Array]:
        if not self.stepped:
            return score, jnp.ones_like(norm2, bool), jnp.zeros_like(norm2, bool)
        margin = self.space.knots[-1]
        short = (1 - jnp.abs(score) / margin) / _SLIVER  # of the margin, in slivers
        outer = short <= 0.25
        in_jump = fold(~outer & (short < 0.75), op=jnp.logical_or)
        # A pattern whose least norm is the radius, and is only approached, is not in the ball. The
        # sphere's tolerance leaves room to slide along it, by the tolerance's square root.
        near = margin - jnp.abs(score) < 3 * math.sqrt(ON_SPHERE) * r * self.space.geometry.kappa
        grazing = fold(~outer & near, op=jnp.logical_or) & (norm2 >= r**2 * (1 - 2 * ON_SPHERE))
        return jnp.where(outer, jnp.sign(score) * margin, 0.0), ~in_jump & ~grazing, grazing

    def _losses(self, score: Array) -> tuple[Array, Array]:
        knots, losses = self.space.knots, self.space.losses
        if self.space.ladder:
            return self.space.ladder.curve(score)
        if self.stepped:
            reach = knots[-1] * (1 - _SLIVER / 4)
            return 1.0 * (score > -reach), 1.0 * (score < reach)
        return jnp.interp(score, knots, losses[:, 0]), jnp.interp(score, knots, losses[:, 1])

    def _search(self, weights: Array, lam: Array, radius: Array, both_signs: np.ndarray) -> Found:
        """`weights` is (G, m, 2, B) and the rest (G,). The result's fields end in (G, B)."""
        groups, batch = len(weights), weights.shape[-1]
        point = radius == 0  # the ball is f = 0, which every result is compared with below
        searched = jnp.where(point[:, None, None, None], 0.0, weights)
        radius = jnp.where(point, 1.0, radius * (math.sqrt(1 + ON_SPHERE) if self.stepped else 1))
        start = box = None
        if self.scout:
            features = self.space.geometry.features
            searched, value, theta = self.scout.explore(features, searched, lam, radius, both_signs)
            start = _by_task(jnp.concatenate([value[:, None], theta], axis=1))
        if self.scout and not self.space.ladder:
            rises = jnp.diff(self.space.losses, axis=0) / jnp.diff(self.space.knots)[:, None]
            slopes = jnp.einsum("gjyb,ky->kgjb", searched, rises)
            box = _by_task(stationary(self.space.geometry, slopes, lam, radius))
        lams, radii, signs = (jnp.repeat(values, batch) for values in (lam, radius, both_signs))
        # Few lanes idle at the end if each has several tasks, and the largest balls go first.
        tasks = jax.tree.map(lambda x: x[::-1], Tasks(_by_task(searched), lams, radii, signs, start, box))
        form, count = tuning.current(), groups * batch
        found = search(
            self.space, self._witness, tasks, min(max(count // 8, form.free_lanes), form.lanes, count)
        )
        lower, upper, theta, nodes = (x[..., ::-1].reshape(*x.shape[:-1], groups, batch) for x in found)

        minus, plus = self._losses(jnp.zeros(()))
        at_zero = fold(weights[:, :, 0] * minus + weights[:, :, 1] * plus, axis=1)
        at_zero = jnp.where(both_signs[:, None], -jnp.abs(at_zero), at_zero)
        zero = point[:, None] | (at_zero <= upper + 1e-13)
        upper = jnp.where(zero, at_zero, upper)
        # No score beats every point's own best, which is all that a budget of a few nodes may prove.
        terms = jnp.einsum("gjyb,ky->kgjb", weights, self.space.losses)
        best, worst = fold(terms.min(axis=0), axis=1), fold(terms.max(axis=0), axis=1)
        lower = jnp.fmax(lower, jnp.where(both_signs[:, None], jnp.minimum(best, -worst), best))
        lower = jnp.where(point[:, None], upper, jnp.minimum(lower, upper))
        return Found(lower, upper, jnp.where(zero, 0.0, theta), nodes)

    def _optimum(self, found: Found) -> Optimum:
        score = fold(self.space.geometry.features.T[:, None, :, None] * found.theta[:, :, None])
        attained = jnp.ones_like(found.upper, bool)
        negative = score < -1e-12 * self.space.knots[-1]
        return Optimum(
            found.lower, found.upper, fold(found.theta**2), attained, score, negative, self._losses(score)
        )

    def minimize(self, weights: Weights, lam: Grid, radius: Grid) -> Optimum:
        return self._optimum(self._search(_per(lam, weights), lam, radius, np.zeros(len(lam), bool)))

    def supremum(self, discrepancy: Weights, radii: Grid) -> Bracket:
        found = self._search(
            _per(radii, discrepancy), jnp.zeros_like(radii), radii, np.ones(len(radii), bool)
        )
        return Bracket(jnp.abs(found.upper), jnp.abs(found.lower))

    def fit_and_supremum(
        self, frequencies: Weights, lam: Grid, discrepancy: Weights, radii: Grid
    ) -> tuple[Optimum, Bracket]:
        # One search serves both, so there is one loop to compile and one tail of idle lanes.
        fits = len(lam)
        found = self._search(
            jnp.concatenate([_per(lam, frequencies), _per(radii, discrepancy)]),
            jnp.concatenate([lam, jnp.zeros_like(radii)]),
            jnp.concatenate([lam**-0.5, radii]),
            np.arange(fits + len(radii)) >= fits,
        )
        fit = self._optimum(Found(*(x[..., :fits, :] for x in found)))
        return fit, Bracket(jnp.abs(found.upper[fits:]), jnp.abs(found.lower[fits:]))


def _by_task(values: Array) -> Array:
    """From (G, ..., B) to (G B, ...)."""
    return jnp.moveaxis(values, -1, 1).reshape(-1, *values.shape[1:-1])


def _per(values: Array, weights: Array) -> Array:
    return jnp.broadcast_to(weights, (len(values), *weights.shape))
