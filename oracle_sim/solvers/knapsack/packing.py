"""A feasible score from Lagrange's bound, and a short search that brings the two together."""

from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from oracle_sim.backend import loops
from oracle_sim.backend.lanes import first_largest, fold, greater, keep, lesser, put_row
from oracle_sim.problem.curves import Curve
from oracle_sim.solvers.knapsack.lagrange import Lagrangian, Sizes, where

# On many points, each split costs more and one point's worth is less.
_MOST_SPLITS, _FEWEST_SPLITS, _SPLIT_POINTS = 12, 2, 12_000


class _Packed(NamedTuple):
    value: Float[Array, " B"]  # under the true loss
    score: Float[Array, "m B"]


class _Node(NamedTuple):
    """The scores that keep to some splits, each of which confines one |v_j|."""

    points: Float[Array, "splits B"]  # -1 for a split that was another node's
    least: Float[Array, "splits B"]
    most: Float[Array, "splits B"]
    bound: Float[Array, " B"]
    cut: Float[Array, " B"]  # the point that the ball has room for only in part
    size: Float[Array, " B"]  # the |v| for which it has room
    worth: Float[Array, " B"]  # the most that a split there can gain


class _Search(NamedTuple):
    leaves: _Node  # stacked on a first axis
    best: _Packed
    splits: Array


def _terms(dual: Lagrangian, curve: Curve, score: Array) -> Array:
    minus, plus = curve(score)
    return keep(dual.weights[:, 0] * minus + dual.weights[:, 1] * plus + dual.price * score**2)


def _solved(
    dual: Lagrangian, curve: Curve, node: _Node, wanted: Array, enough: Array
) -> tuple[_Node, _Packed]:
    """From their scores inside the ball, the points move in turn to those outside, while there is room."""
    index = jnp.arange(len(dual.weights), dtype=float)[:, None]
    least, most = (
        reduce(op, [jnp.where(index == j, x, free) for j, x in zip(node.points, limits, strict=True)])
        for op, limits, free in ((greater, node.least, 0.0), (lesser, node.most, dual.reach))
    )
    bound, outside, inside = dual.relax(keep(Sizes(least, most)), wanted, enough)
    need = keep(greater(outside.score**2 - inside.score**2, 0.0))
    room = keep(dual.reach**2 - inside.size2 - (jnp.cumsum(need, axis=0) - need))
    size = keep(jnp.sqrt(inside.score**2 + lesser(greater(room, 0.0), need)))
    moved = jnp.where(outside.score < 0, -size, size)
    before, after, whole = (_terms(dual, curve, x) for x in (inside.score, moved, outside.score))
    moves = (after < before) & (lesser(room, need) > 0)
    terms, score = keep(where(moves, (after, moved), (before, inside.score)))
    # Lagrange's bound takes the cut point's term to be linear in its squared score.
    excess = terms - before - (whole - before) * room / need
    worth, cut = first_largest(keep(jnp.where((room > 0) & (room < need), excess, 0.0)))
    point, size = (fold(jnp.where(cut, x, 0.0)) for x in (index, size))
    solved = node._replace(bound=greater(bound, node.bound), cut=point, size=size, worth=worth)
    return solved, _Packed(fold(terms), score)


def best_first(dual: Lagrangian, curve: Curve) -> tuple[Array, Array, Array]:
    """A bound, a value and its score. The node with the least bound is split at its cut point."""
    most_splits = max(_FEWEST_SPLITS, min(_MOST_SPLITS, _SPLIT_POINTS // len(dual.weights)))

    def lowest(search: _Search) -> tuple[_Node, Array, Array]:
        """The leaf, its mask among the leaves, and whether it is worth splitting."""
        _, mask = first_largest(-search.leaves.bound)
        node = jax.tree.map(
            lambda x: fold(jnp.where(mask, x.swapaxes(0, -2), 0.0), axis=x.ndim - 2), search.leaves
        )
        gain = lesser(node.worth, search.best.value - node.bound)
        return node, mask, (gain > 10 * dual.tolerance) & (search.splits < most_splits)

    def split(search: _Search) -> tuple[_Search, Array]:
        (leaves, best, splits), (node, mask, wanted) = search, lowest(search)

        def half(best: _Packed, upper: Array) -> tuple[_Packed, _Node]:
            limits = node.cut, jnp.where(upper, node.size, 0.0), jnp.where(upper, dual.reach, node.size)
            rows = (put_row(x, splits, row) for x, row in zip(node, limits, strict=False))
            child, packed = _solved(dual, curve, _Node._make([*rows, *node[3:]]), wanted, best.value)
            return where(wanted & (packed.value < best.value - dual.tolerance), packed, best), child

        best, halves = lax.scan(half, best, jnp.array([False, True]))
        # One half takes its parent's place, and the other the next that is free.
        for side, place in enumerate([mask, jnp.arange(most_splits + 1)[:, None] == splits + 1]):
            leaves = _Node._make(
                jnp.where((place & wanted).reshape(len(x), *[1] * (x.ndim - 2), -1), new[side], x)
                for x, new in zip(leaves, halves, strict=True)
            )
        search = _Search(leaves, best, splits + 1)
        return search, lowest(search)[2].any()

    far = jnp.full_like(dual.tolerance, jnp.inf)
    unused, zero = jnp.full((most_splits, len(far)), -1.0), jnp.zeros_like(dual.weights[:, 0])
    root, packed = _solved(dual, curve, _Node(unused, unused, unused, -far, far, far, far), far > 0, far)
    at_zero = _Packed(fold(_terms(dual, curve, zero)), zero)
    # Until a place among the leaves is taken, its bound is infinite.
    leaves = jax.tree.map(
        lambda x: jnp.pad(x[None], [(0, most_splits), *[(0, 0)] * x.ndim], constant_values=jnp.inf), root
    )
    search = _Search(leaves, where(packed.value < at_zero.value - 1e-13, packed, at_zero), jnp.zeros((), int))
    search = loops.until_settled(split, search, _MOST_SPLITS, lowest(search)[2].any())
    return fold(search.leaves.bound, op=lesser), *search.best
