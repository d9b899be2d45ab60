"""Building blocks for programs whose arrays hold the replicates on their last axis."""

from collections.abc import Callable
from functools import reduce
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

_FAN_INS = (8, 10, 9, 12, 7, 6, 5)  # the first that divides the axis leaves no remainder to add
Tree = TypeVar("Tree")
# An array in a pytree that is built on the host from NumPy, and read in a program as a JAX array.
Leaf = Any


def keep(values: Tree) -> Tree:
    """Compute `values` once and store them. XLA would otherwise recompute them inside every consumer."""
    return jax.tree.map(lax.optimization_barrier, values)


def fold(x: Array, axis: int = 0, op: Callable[[Array, Array], Array] = jnp.add) -> Array:
    """Reduce `axis` by a tree of elementwise operations on its slices.

    Unlike XLA's own reduction, it fuses with what produces `x`, and its order of rounding does not
    depend on how many replicates there are.
    """
    size = x.shape[axis]
    if size == 1:
        return jnp.squeeze(x, axis)
    parts = next((k for k in _FAN_INS if size % k == 0), _FAN_INS[0]) if size > max(_FAN_INS) else size
    step = size // parts
    slices = [lax.slice_in_dim(x, i * step, (i + 1) * step, axis=axis) for i in range(parts)]
    head = fold(keep(reduce(op, slices)), axis, op)
    if size == parts * step:
        return head
    return keep(op(head, fold(lax.slice_in_dim(x, parts * step, size, axis=axis), axis, op)))


def apply(matrix: Array, x: Array) -> Array:
    """matrix @ x for a small matrix, rounded alike in every lane."""
    return keep(reduce(jnp.add, [matrix[:, i, None] * x[i] for i in range(len(x))]))


def greater(a: Array | float, b: Array | float) -> Array:
    """The maximum, without the cost of propagating NaN: a NaN in `a` gives `b`."""
    return jnp.where(a > b, a, b)


def lesser(a: Array | float, b: Array | float) -> Array:
    return jnp.where(a < b, a, b)


def first_largest(x: Array) -> tuple[Array, Array]:
    """The largest value down the first axis, and a mask of the first row that holds it."""
    top = fold(x, op=greater)
    rows = jnp.arange(len(x), dtype=x.dtype)[:, None]
    return top, rows == fold(jnp.where(x >= top, rows, jnp.inf), op=lesser)


def put_row(rows: Array, index: Array, row: Array) -> Array:
    return lax.dynamic_update_index_in_dim(rows, row, index, 0, allow_negative_indices=False)
