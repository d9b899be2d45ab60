"""The maximum, over a grid of scores, of  sum_j gain_j(z_j) - sum_e c_e (z_j - z_k)^2  on a tree's edges.

It is a dynamic program from the leaves to the root. Point e is the child on edge e, and every point comes
before its parent, so the last is the root. G counts the grid's nodes.
"""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int

from oracle_sim.backend.lanes import Leaf, fold, keep, put_row
from oracle_sim.checks import Floats


class Tree(NamedTuple):
    parent: Int[Leaf, " m-1"]
    length: Float[Leaf, " m-1"]  # of each edge: |z_j - z_k| is at most this in the unit ball


def spanning(distances: Floats) -> tuple[np.ndarray, Tree]:
    """The minimum spanning tree, by Prim's method, and the order of the points that it needs."""
    m = len(distances)
    order, nearest, gap = [0], np.zeros(m, int), distances[0].copy()
    outside = np.arange(m) > 0
    while outside.any():
        order.append(j := int(np.where(outside, gap, np.inf).argmin()))
        outside[j] = False
        closer = outside & (distances[j] < gap)
        nearest[closer], gap[closer] = j, distances[j, closer]
    points = np.array(order[::-1])
    return points, Tree(np.argsort(points)[nearest[points[:-1]]], gap[points[:-1]])


def _across(
    x: Array,
    band: int,
    fill: float,
    join: Callable[[Array, Array], Array],
    term: Callable[[int, Array], Array],
) -> Array:
    """At each node, `term(|shift|, x at node + shift)` joined over the shifts up to `band`."""
    padded = keep(jnp.pad(x, [(band, band), (0, 0)], constant_values=fill))
    both = (
        join(padded[band + d : band + d + len(x)], padded[band - d : band - d + len(x)])
        for d in range(1, band + 1)
    )
    return keep(reduce(join, (term(d, y) for d, y in enumerate([x, *both]))))


def _jumps(tree: Tree, edge: Array, spacing: Array, band: int) -> tuple[Array, Array]:
    """Each shift along the edge, squared, and whether a score of the ball, rounded to nodes, can make it."""
    shifts = spacing * jnp.arange(band + 1)[:, None]
    return shifts**2, shifts < tree.length[edge] + spacing * (1 + 1e-9)


def maximum(
    tree: Tree, gain: Float[Array, "m G B"], c: Float[Array, "m-1 B"], spacing: Array, band: int
) -> Array:
    def up(edge: Array, gain: Array) -> Array:
        squares, possible = _jumps(tree, edge, spacing, band)
        cost = keep(jnp.where(possible, c[edge] * squares, jnp.inf))
        message = _across(gain[edge], band, -jnp.inf, jnp.maximum, lambda d, x: x - cost[d])
        return put_row(gain, tree.parent[edge], keep(gain[tree.parent[edge]] + message))

    return (lax.fori_loop(0, len(c), up, gain) if len(c) else gain)[-1].max(axis=0)


def moments(
    tree: Tree, gain: Float[Array, "m G B"], c: Float[Array, "m-1 B"], nodes: Float[Array, " G"], band: int
) -> tuple[Array, Array, Array]:
    """E z_j, E z_j^2 and E (z_j - z_k)^2 under the law that is proportional to exp(the sum).

    They are the gradients of the maximum, once that is smoothed.
    """
    spacing = nodes[1] - nodes[0]

    def blurred(x: Array, weights: Array) -> Array:
        return _across(x, band, 0.0, jnp.add, lambda d, y: y * weights[d])

    def scaled(x: Array) -> Array:  # the floor keeps every later quotient finite
        return keep(x / fold(x) + 1e-140)

    def weights(edge: Array) -> tuple[Array, Array]:
        squares, possible = _jumps(tree, edge, spacing, band)
        return keep(jnp.where(possible, jnp.exp(-c[edge] * squares), 0.0)), squares

    def up(edge: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        belief, messages = state
        message = blurred(belief[edge], weights(edge)[0])
        belief = put_row(belief, tree.parent[edge], scaled(belief[tree.parent[edge]] * message))
        return belief, put_row(messages, edge, message)

    def down(done: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        (belief, stretch), edge = state, len(c) - 1 - done
        (kernel, squares), own = weights(edge), keep(belief[edge])
        outside = keep(belief[tree.parent[edge]] / messages[edge])
        stretched = fold(own * blurred(outside, keep(kernel * squares)))
        belief = put_row(belief, edge, scaled(own * blurred(outside, kernel)))
        return belief, put_row(stretch, edge, stretched)

    belief = jnp.exp(gain - gain.max(axis=1, keepdims=True)) + 1e-140
    belief, stretch = belief / belief.sum(axis=1, keepdims=True), jnp.zeros_like(c)
    if len(c):
        belief, messages = lax.fori_loop(0, len(c), up, (belief, jnp.zeros_like(belief)))
        belief, stretch = lax.fori_loop(0, len(c), down, (belief, stretch))
    return jnp.einsum("jgb,g->jb", belief, nodes), jnp.einsum("jgb,g->jb", belief, nodes**2), stretch
