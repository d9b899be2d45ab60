"""A proved upper bound on the supremum over |u| <= 1 of  sum_j gain_j(z_j) - price |u|^2,  where z = F u.

Take any q(z) = alpha'z + sum_j beta_j z_j^2 + sum_e c_e (z_j - z_k)^2, over the edges e = (j, k) of a tree.
Then the supremum is at most

    max over z of (sum_j gain_j(z_j) - q(z))  +  max over |u| <= 1 of (q(F u) - price |u|^2).

The first term is a dynamic program, and the second a trust-region problem. Adam's steps lower a smoothed sum
of the two. The bound holds wherever they end, so they decide its width and never its truth.
"""

from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from oracle_sim.backend.lanes import Leaf, snapped
from oracle_sim.solvers.bracketing import tree as trees
from oracle_sim.solvers.bracketing.duals import adam, ball_maximum, ranges
from oracle_sim.solvers.bracketing.tree import Tree


class _Schedule(NamedTuple):
    """Sizes of the first steps, and of the smoothing, in units of a point's share of the gains."""

    alpha: float
    beta: float
    log_c: float
    first_heat: float
    last_heat: float


# Any colder, and the dynamic program's exponentials underflow.
_SHAPED, _FREE = _Schedule(0.2, 0.0, 0.4, 0.1, 0.022), _Schedule(0.1, 0.12, 0.2, 0.2, 0.025)


class Quadratic(NamedTuple):
    alpha: Float[Array, "m B"]
    beta: Float[Array, "m B"]
    log_c: Float[Array, "m-1 B"]  # of c over `Frame.shape`


class Frame(eqx.Module):
    """The points in their tree's order, in a basis where the edges' form is diagonal for c like `shape`."""

    tree: Tree
    features: Float[Leaf, "m rank"]  # no row is longer than 1
    shape: Float[Leaf, " m-1"]
    spectrum: Float[Leaf, " rank"]  # of that form; the largest is 1
    widest: float = eqx.field(static=True)  # no edge is longer

    def _band(self, nodes: Array) -> int:
        """The most steps that an edge can span. A step is at least 2 / (len(nodes) - 1)."""
        return min(int(self.widest * (len(nodes) - 1) / 2) + 1, len(nodes) - 1)

    def _c(self, q: Quadratic) -> Array:
        return self.shape[:, None] * jnp.exp(q.log_c.clip(-20, 12))

    def _tilted(self, gain: Array, nodes: Array, q: Quadratic) -> Array:
        return gain - q.alpha[:, None] * nodes[:, None] - q.beta[:, None] * nodes[:, None] ** 2

    def _on_ball(
        self, q: Quadratic, price: Array, softness: Array | float, free: bool
    ) -> tuple[Array, Quadratic]:
        """The second term, and the moments of z at its maximizer.

        Unless `free`, beta is 0 and c is like `shape`.
        """
        F = self.features
        if not free:
            scale = jnp.exp(q.log_c[:1].clip(-20, 12)).sum(axis=0)
            b = F.T @ q.alpha
            bound, gaps = ball_maximum(b, scale * self.spectrum[:, None] - price, softness)
            u = b / (2 * gaps)
            stretch = (self.spectrum[:, None] * (u**2 + softness / gaps)).sum(axis=0) / self.shape.sum()
            return bound, Quadratic(F @ u, jnp.zeros_like(q.beta), jnp.broadcast_to(stretch, q.log_c.shape))
        rows = jnp.concatenate([F, F[:-1] - F[self.tree.parent]])
        curvature, vectors = jnp.linalg.eigh(
            jnp.einsum("jk,jb,jl->bkl", rows, jnp.concatenate([q.beta, self._c(q)]), rows)
        )
        turned = jnp.einsum("jk,bkl->bjl", rows, vectors)
        b = jnp.einsum("bjl,jb->lb", turned[:, : len(F)], q.alpha)
        bound, gaps = ball_maximum(b, curvature.T - price, softness)
        mean = jnp.einsum("bjl,lb->jb", turned, b / (2 * gaps))
        square = mean**2 + jnp.einsum("bjl,lb->jb", turned**2, softness / gaps)
        return bound, Quadratic(mean[: len(F)], square[: len(F)], square[len(F) :])

    def lowered(
        self, gain: Array, nodes: Array, price: Array, q: Quadratic, steps: int, free: bool
    ) -> Quadratic:
        """`gain` (m, G, B) is scaled so that the points' ranges add up to 1."""
        m, rounding = len(gain), (nodes[1] - nodes[0]) ** 2 / 4
        size = ranges(gain) + 1 / m
        pacing = _FREE if free else _SHAPED
        rates = Quadratic(pacing.alpha * size, pacing.beta * size, jnp.full_like(q.log_c, pacing.log_c))

        def gradient(q: Quadratic, progress: Array) -> Quadratic:
            heat, c = pacing.first_heat * (pacing.last_heat / pacing.first_heat) ** progress / m, self._c(q)
            z, z2, stretch = trees.moments(
                self.tree, self._tilted(gain, nodes, q) / heat, c / heat, nodes, self._band(nodes)
            )
            ball = self._on_ball(q, price, 0.3 * heat, free)[1]
            excess = ball.log_c - stretch + rounding
            if not free:
                excess = jnp.broadcast_to(
                    (self.shape[:, None] * excess).sum(axis=0) / self.shape.sum(), excess.shape
                )
            return Quadratic(ball.alpha - z, ball.beta - z2 + rounding * (q.beta > 0), excess)

        return adam(gradient, q, rates, steps)

    def start(self, gain: Array, nodes: Array, price: Array) -> Quadratic:
        """Each alpha is the gain's slope over the scores that a point is likely to have."""
        likely = jnp.exp(-(nodes**2) / (2 * 0.3**2))
        alpha = jnp.einsum("jgb,g->jb", jnp.where(jnp.isfinite(gain), gain, 0.0), likely * nodes) / (
            likely @ nodes**2
        )
        return Quadratic(
            snapped(alpha),
            jnp.zeros_like(alpha),
            jnp.broadcast_to(snapped(jnp.log(0.135 + 0.7 * price)), alpha[1:].shape),
        )

    def bound(self, gain: Array, nodes: Array, price: Array, q: Quadratic, free: bool) -> Array:
        """For gains that are at most the lines through their values (m, G, B) at the evenly spaced `nodes`.

        Round every z to a neighbouring node, by one shared uniform threshold. Lines keep their means, and
        each square gains a variance of at most spacing^2 / 4. So the nodes miss no more than that.
        """
        c, spacing = self._c(q), nodes[1] - nodes[0]
        on_nodes = trees.maximum(self.tree, self._tilted(gain, nodes, q), c, spacing, self._band(nodes))
        between = (c.sum(axis=0) + q.beta.clip(0).sum(axis=0)) * spacing**2 / 4
        rounding = 1e-11 * (1 + sum(jnp.abs(x).sum(axis=0) for x in (q.alpha, q.beta, c)))
        return on_nodes + between + self._on_ball(q, price, 0.0, free)[0] + rounding
