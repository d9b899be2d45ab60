"""Past exact reach: a feasible score and a proved bound, for any kernel and loss."""

import math
from weakref import WeakKeyDictionary

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int

from oracle_sim.backend.lanes import Leaf
from oracle_sim.problem import Problem
from oracle_sim.problem.curves import Curve
from oracle_sim.solvers.ball_by_ball import BallByBall, own_bests
from oracle_sim.solvers.bracketing import ascent, pointwise, surrogate, tree
from oracle_sim.solvers.bracketing.certificate import Frame
from oracle_sim.solvers.bracketing.duals import ranges
from oracle_sim.solvers.protocol import Declined, Limits, Offer, Optimum, Weights

MAX_POINTS = 2000
# Eigenvalues are cut while that moves no score by more than this share of the largest. The bound pays for it.
_BLUR = 2e-4
_NODES = 65
# `offer` and `prepare` share one decomposition of K, which is freed with its problem.
_DECOMPOSED: WeakKeyDictionary[Problem, tuple[np.ndarray, float]] = WeakKeyDictionary()


class _Budget(eqx.Module):
    """What an effort buys."""

    starts: int = eqx.field(static=True)
    descents: int = eqx.field(static=True)  # steps from each start
    shaped: int = eqx.field(static=True)  # steps on the bound that share one eigendecomposition
    free: int = eqx.field(static=True)  # steps that each take their own
    nodes: int = eqx.field(static=True)  # of the grid on which the bound is proved

    @classmethod
    def of(cls, effort: float, m: int, rank: int) -> "_Budget":
        free = round(20 * (effort - 1)) if effort > 1 and m > 1 and m * rank**2 <= 2e7 else 0
        starts = math.ceil((96 if m <= 32 else 24) * effort**0.5)
        shaped = max(4, round(24 * (1 if free else effort)))
        return cls(
            starts, round(60 * max(effort, 1) ** 0.3), shaped, free, 2 * _NODES - 1 if effort > 1 else _NODES
        )

    def seconds(self, m: int, rank: int) -> float:
        """For one optimization on one CPU core, with no free steps."""
        return self.starts * self.descents * m * (4e-9 + 6e-11 * rank) + self.shaped * m * 1e-6


def _truncate(problem: Problem) -> tuple[np.ndarray, float]:
    """Features with no row longer than 1, and how far the eigenvalues left out of them can move a score."""
    values, vectors = np.linalg.eigh(problem.gram / (problem.kappa**2 or 1))
    left_out = np.cumsum(values.clip(0) * vectors**2, axis=1).max(axis=0)
    cut = min(int(np.count_nonzero(left_out <= _BLUR**2)), problem.m - 1)
    # Of the matrix itself, and of its decomposition.
    rounding = 8 * problem.m * np.finfo(float).eps * values[-1]
    return vectors[:, cut:] * np.sqrt(values[cut:].clip(0)), math.sqrt(np.append(0, left_out)[cut] + rounding)


def _truncated(problem: Problem) -> tuple[np.ndarray, float]:
    if problem not in _DECOMPOSED:
        _DECOMPOSED[problem] = _truncate(problem)
    return _DECOMPOSED[problem]


class Bracketing(BallByBall):
    frame: Frame
    orthogonal: Float[Leaf, "m rank"]  # its features, in the basis of K's eigenvectors
    basis: Float[Leaf, "rank rank"]  # which turns those into the frame's
    order: Int[Leaf, " m"]  # of the points in the frame
    kappa: Float[Leaf, ""]
    blur: Float[Leaf, ""]
    starts: Float[Leaf, "rank starts"]
    curve: Curve
    corners: Float[Leaf, "corners 2"]  # of the loss
    budget: _Budget
    ignores_scale: bool = eqx.field(static=True)
    takes_effort = True

    @classmethod
    def offer(cls, problem: Problem, asked: bool) -> Offer | Declined:
        m = problem.m
        if problem.loss.curve is None:
            return Declined("bracketing needs a loss that states its shape, or a losses.Function")
        if m > MAX_POINTS:
            return Declined(f"bracketing takes at most {MAX_POINTS:,} points", too_large=True)
        rank = _truncated(problem)[0].shape[1]
        return Offer(
            "no exact solver serves it, so each optimum gets a feasible score and a proved bound",
            bytes=12_000 * m,
            seconds=1.6 * _Budget.of(1, m, rank).seconds(m, rank),  # most are suprema, which have two signs
            patience=400,
            compiling=4,
        )

    @classmethod
    def slowdown(cls, effort: float) -> float:
        return max(effort, effort**1.4)

    @classmethod
    def prepare(cls, problem: Problem, limits: Limits) -> "Bracketing":
        features, blur = _truncated(problem)
        inner = features @ features.T
        lengths = np.diag(inner)
        order, edges = tree.spanning(
            np.sqrt((lengths[:, None] + lengths - 2 * inner).clip(0) + 1e-13).round(9) + 1e-9
        )
        features = orthogonal = features[order]
        # A short edge barely stretches, so it may be stiff; but not so stiff that the grid's rounding counts.
        shape, stretch = 1 / np.maximum(edges.length, 0.05), features[:-1] - features[edges.parent]
        spectrum, basis = np.linalg.eigh(stretch.T @ (shape[:, None] * stretch))
        top = max(spectrum[-1], 1e-3)
        features, widest = features @ basis, math.ceil(8 * edges.length.max(initial=0)) / 8
        budget = _Budget.of(limits.effort, *features.shape)
        frame, curve = Frame(edges, features, shape / top, spectrum / top, widest), problem.loss.curve
        assert curve is not None
        return cls(
            frame,
            orthogonal,
            basis,
            order,
            np.float64(problem.kappa),
            np.float64(blur),
            ascent.starts_for(features, budget.starts),
            curve,
            problem.loss.corners,
            budget,
            problem.loss.ignores_scale,
        )

    def _gains(self, weights: Weights, reach: Array, count: int) -> tuple[Array, Array]:
        """Nodes that span the scores over `reach`, and gains (m, nodes, B) whose lines lie above -loss."""
        half = count // 2
        # Where it can, the grid has a node at the loss's unit.
        per_unit = jnp.floor(half * self.curve.unit / reach)
        spacing = jnp.where(per_unit >= 1, self.curve.unit / reach / per_unit, 1 / half)
        nodes = spacing * jnp.arange(-half, half + 1)
        below, above = (
            jnp.stack([x[::-1], x])[..., None] for x in self.curve.sandwich(reach * nodes, reach * self.blur)
        )
        gain = -(weights[:, :, None] * jnp.where(weights[:, :, None] > 0, below, above)).sum(axis=1)
        lengths = jnp.linalg.norm(self.frame.features, axis=1, keepdims=True)
        possible = jnp.abs(nodes) < lengths + spacing * (1 + 1e-9)
        return nodes, jnp.where(possible[..., None], gain, -jnp.inf)

    def _proved(self, weights: Weights, price: Array, reach: Array) -> Array:
        """A lower bound on the minimum."""
        frame, budget = self.frame, self.budget
        nodes, gain = self._gains(weights, reach, _NODES)
        middle = gain[:, _NODES // 2, None]
        size = jnp.maximum(ranges(gain).sum(axis=0), 1e-13)
        scaled = (gain - middle) / size
        q = frame.lowered(
            scaled, nodes, price / size, frame.start(scaled, nodes, price / size), budget.shaped, False
        )
        if budget.free:
            q = frame.lowered(scaled, nodes, price / size, q, budget.free, True)
        nodes, gain = self._gains(weights, reach, budget.nodes)
        bound = frame.bound((gain - middle) / size, nodes, price / size, q, bool(budget.free))
        bound = jnp.fmin(
            bound,
            pointwise.bound(self.orthogonal, (gain - middle) / size, nodes, price / size, budget.shaped),
        )
        return jnp.fmax(-size * bound - middle.sum(axis=(0, 1)), own_bests(weights, self.corners))

    def _found(self, weights: Weights, price: Array, reach: Array) -> Array:
        """A good u in the unit ball."""
        features, objective = reach * self.frame.features, (self.curve, weights, price)
        descended = ascent.descend(features, self.starts, *objective, self.budget.descents)

        def with_hinge() -> Array:
            fits = surrogate.candidates(reach / self.curve.unit * self.orthogonal, weights, price)
            tried = jnp.concatenate([descended, jnp.tensordot(self.basis.T, fits, 1)], axis=1)
            return ascent.best_of(features, tried, *objective)

        return lax.cond(price > 0, with_hinge, lambda: ascent.best_of(features, descended, *objective))

    def _one_ball(self, weights: Weights, lam: Array, radius: Array) -> Optimum:
        weights, features, reach = weights[self.order], self.frame.features, self.kappa * radius
        # Under a loss that ignores scale, any score can shrink until it costs nothing.
        price, searched = lam * radius**2 * (not self.ignores_scale), jnp.where(reach > 0, reach, 1.0)
        u = self._found(weights, price, searched) * (reach > 0)
        score = reach * features @ u
        losses, size2 = self.curve(score), (u**2).sum(axis=0)
        upper = (weights[:, 0] * losses[0] + weights[:, 1] * losses[1]).sum(axis=0) + price * size2
        lower = jnp.where(reach > 0, jnp.minimum(self._proved(weights, price, searched), upper), upper)
        score, *both = (x[jnp.argsort(self.order)] for x in (score, *losses))
        kept, negative = not self.ignores_scale, score < 0
        attained = kept | ~negative.any(axis=0)
        return Optimum(
            lower, upper, radius**2 * size2 * kept, attained, score * kept + 0.0, negative, (both[0], both[1])
        )
