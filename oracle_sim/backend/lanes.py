"""Building blocks for programs whose arrays hold the replicates on their last axis."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental.layout import Layout, with_layout_constraint

from oracle_sim.backend import tuning

_FAN_INS = (8, 10, 9, 12, 7, 6, 5)  # the first that divides the axis leaves no remainder to add
_MOST_SLICES = 16
FEW = 4  # rows that a GPU holds in registers, with every loop over them written out
Tree = TypeVar("Tree")
# An array in a pytree that is built on the host from NumPy, and read in a program as a JAX array.
Leaf = Any


def keep(values: Tree) -> Tree:
    """On a CPU, compute `values` once and store them: XLA would recompute them inside every consumer."""
    return values if tuning.current().fused else jax.tree.map(lax.optimization_barrier, values)


def keep_together(values: Tree) -> Tree:
    """As `keep`, and none of them is ready before all are."""
    return values if tuning.current().fused else lax.optimization_barrier(values)


def fold(x: Array, axis: int = 0, op: Callable[[Array, Array], Array] = jnp.add) -> Array:
    """Reduce `axis` by a tree of elementwise operations on its slices.

    Unlike XLA's own reduction, it fuses with what produces `x`, and its order of rounding does not
    depend on how many replicates there are. On a GPU each level of the tree would be a launch, so a long
    axis is left to XLA there.
    """
    size = x.shape[axis]
    if size == 1:
        return jnp.squeeze(x, axis)
    if size > _MOST_SLICES and tuning.current().fused:
        if op in (greater, lesser):  # which pass over NaN
            side, neutral = (jnp.max, -jnp.inf) if op is greater else (jnp.min, jnp.inf)
            return side(jnp.where(jnp.isnan(x), neutral, x), axis)
        return x.any(axis) if op is jnp.logical_or else x.sum(axis, x.dtype)
    parts = next((k for k in _FAN_INS if size % k == 0), _FAN_INS[0]) if size > max(_FAN_INS) else size
    step = size // parts
    slices = [lax.slice_in_dim(x, i * step, (i + 1) * step, axis=axis) for i in range(parts)]
    head = fold(keep(reduce(op, slices)), axis, op)
    if size == parts * step:
        return head
    return keep(op(head, fold(lax.slice_in_dim(x, parts * step, size, axis=axis), axis, op)))


def sums(terms: Callable[..., Sequence[Array]], *arrays: Array, axis: int = 0) -> Sequence[Array]:
    """The sum along `axis` of each of `terms(*arrays)`, which works elementwise.

    A GPU then reads the arrays once, and stores none of the terms.
    """
    if not tuning.current().fused:
        return [fold(x, axis) for x in terms(*arrays)]
    if isinstance(arrays[0], _Apart):
        return [reduce(jnp.add, column) for column in zip(*map(terms, *arrays), strict=True)]
    if (size := arrays[0].shape[axis]) <= FEW:  # taken apart first, so that all the work has one shape
        each = (terms(*(lax.index_in_dim(x, i, axis, keepdims=False) for x in arrays)) for i in range(size))
        return [reduce(jnp.add, column) for column in zip(*each, strict=True)]
    # XLA joins sums along rows of memory, but makes a pass for each sum down the columns.
    return [x.sum(axis) for x in terms(*(_rowwise(x, axis) for x in arrays))]


def _rowwise(x: Array, axis: int) -> Array:
    """Laid out with `axis` contiguous."""
    return with_layout_constraint(x, Layout((*(i for i in range(x.ndim) if i != axis), axis)))


def inner(matrix: Array, x: Array) -> Array:
    """sum over j and y of matrix[c, j, y] x[j, y, b]. For a few rows c, a GPU reads x once, and as it is."""

    def terms(a: Array, x: Array) -> list[Array]:
        return [
            a[..., c, 0, None] * x[..., 0, :] + a[..., c, 1, None] * x[..., 1, :] for c in range(len(matrix))
        ]

    # The copy of x that a matrix product needs costs more where there are many points.
    if tuning.current().fused and len(matrix) <= (32 if len(x) > _MOST_SLICES else 8):
        return jnp.stack(sums(terms, matrix.swapaxes(0, 1), x))
    return matrix.reshape(len(matrix), -1) @ x.reshape(-1, x.shape[-1]).astype(float)


def divided(x: Array, divisor: Array) -> Array:
    """To rounding.

    A GPU multiplies, because XLA stores a quotient where it would work a product out again.
    """
    return x * (1 / divisor) if tuning.current().fused else x / divisor


def settle(values: Tree) -> Tree:
    """On a GPU, store `values` here.

    Whatever is worked out from them starts afresh, and is not stored too.
    """
    return lax.optimization_barrier(values) if tuning.current().fused else values


class _Apart(tuple[Array, ...]):
    """The rows of a matrix, as arrays of their own. Work on them all has one shape, so a GPU fuses it."""

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return _Apart(found) if isinstance(index, slice) else found

    def __sub__(self, other: "_Apart") -> "_Apart":
        return _Apart(a - b for a, b in zip(self, other, strict=True))

    def __mul__(self, factor: Any) -> "_Apart":
        return _Apart(a * factor for a in self)


def apart(x: Array) -> Leaf:
    """For `sums`, many times over. A GPU stores a few rows once, and each on its own."""
    return _Apart(settle(list(x))) if tuning.current().fused and len(x) <= FEW else x


def bordered(first: Array, second: Array, shared: Array, most: int) -> Leaf:
    """A row for each of the `shared` numbers, with `first` and `second` in place of the first two.

    It is to be sliced, subtracted and scaled. No such matrix will have more than `most` rows.
    """
    if tuning.current().fused and most <= _MOST_SLICES + 2:
        return _Apart([first, second, *jnp.broadcast_to(shared[2:, None], (len(shared) - 2, len(first)))])
    rows = jnp.arange(len(shared))[:, None]
    return jnp.where(rows == 0, first, jnp.where(rows == 1, second, shared[:, None]))


def apply(matrix: Array, x: Array) -> Array:
    """matrix @ x for a small matrix, rounded alike in every lane."""
    return keep(reduce(jnp.add, [matrix[:, i, None] * x[i] for i in range(len(x))]))


def greater(a: Array | float, b: Array | float) -> Array:
    """The maximum, without the cost of propagating NaN: a NaN in `a` gives `b`."""
    return jnp.where(a > b, a, b)


def lesser(a: Array | float, b: Array | float) -> Array:
    return jnp.where(a < b, a, b)


def snapped(x: Array) -> Array:
    """To a multiple of 2^-20.

    An iteration that would amplify rounding then takes the same path in any batch.
    """
    return jnp.round(x * 2.0**20) * 2.0**-20


def first_largest(x: Array) -> tuple[Array, Array]:
    """The largest value down the first axis, and a mask of the first row that holds it."""
    top = fold(x, op=greater)
    rows = jnp.arange(len(x), dtype=x.dtype)[:, None]
    return top, rows == fold(jnp.where(x >= top, rows, jnp.inf), op=lesser)


def put_row(rows: Array, index: Array, row: Array) -> Array:
    return lax.dynamic_update_index_in_dim(rows, row, index, 0, allow_negative_indices=False)
