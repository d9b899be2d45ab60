"""Loops and branches. The CPU's form skips what it can; the GPU's never asks the host when it need not."""

from collections.abc import Callable
from itertools import pairwise
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from oracle_sim.backend import tuning
from oracle_sim.backend.lanes import FEW, Tree, put_row

State = TypeVar("State")
Out = TypeVar("Out")
_UNROLLED = 8  # passes that are written out, so that they can fuse
_SPREAD = 2**26  # numbers that a GPU expands at once


def stretches(counts: np.ndarray, room: int) -> tuple[tuple[int, int], ...]:
    """For a chain of steps with these `counts` of passes: where each stretch ends, and its most passes.

    The CPU has one stretch, with `room` for any count, so that a sweep shares a compilation.
    """
    if not tuning.current().fused:
        return ((len(counts), room),)
    pieces = np.array_split(counts, len(counts) if len(counts) <= _UNROLLED else 4)
    found = list(
        zip(np.cumsum([len(x) for x in pieces]).tolist(), [int(x.max()) for x in pieces], strict=True)
    )
    return tuple(x for x, following in pairwise([*found, (0, -1)]) if x[1] != following[1])


def up_to(count: Array, most: Array | int, body: Callable[[Array, State], State], state: State) -> State:
    """`count` passes, where any more up to `most` would change nothing."""
    if tuning.current().fused:
        return lax.fori_loop(0, most, body, state, unroll=isinstance(most, int) and most <= _UNROLLED)
    return lax.fori_loop(0, count, body, state)


def times(start: int, stop: int, body: Callable[[Array, State], State], state: State) -> State:
    """Passes of a small body, which a GPU takes several at a time."""
    return lax.fori_loop(
        start, stop, body, state, unroll=max(1, min(stop - start, _UNROLLED)) if tuning.current().fused else 1
    )


def revised(
    rows: Array,
    start: Array,
    stop: Array,
    step: Callable[[Array | int, State], tuple[Array, State]],
    state: State,
    small: bool,
) -> Array:
    """`rows`, with those from `start` to `stop` replaced in turn by what `step` gives.

    If a step is `small`, a GPU takes it for every row, from the first state, and keeps what is wanted.
    """
    if tuning.current().fused and small and len(rows) <= _UNROLLED:
        return jnp.stack(
            [jnp.where((start <= i) & (i < stop), step(i, state)[0], x) for i, x in enumerate(rows)]
        )

    def one(i: Array, both: tuple[Array, State]) -> tuple[Array, State]:
        row, state = step(i, both[1])
        return put_row(both[0], i, row), state

    return lax.fori_loop(start, stop, one, (rows, state))[0]


def until_settled(
    step: Callable[[State], tuple[State, Array]], state: State, most: int, start: Array | bool = True
) -> State:
    """`step` also says whether it moved anything. After `most` passes, or one that did not, none will."""
    if tuning.current().fused and most <= FEW:
        for _ in range(most):
            state = step(state)[0]
        return state
    return lax.while_loop(lambda x: x[1], lambda x: step(x[0]), (state, jnp.asarray(start)))[0]


def shortcut(applies: Array, short: Callable[[], Out], general: Callable[[], Out]) -> Out:
    """`general` is always right, and `short` is cheaper where it `applies`."""
    return general() if tuning.current().fused else lax.cond(applies, short, general)


def search(ascending: Array, values: Array, side: str = "left") -> Array:
    """`searchsorted`, whose bisection a GPU takes in one launch."""
    return jnp.searchsorted(
        ascending, values, side, method="scan_unrolled" if tuning.current().fused else "scan"
    )


def scratch(shape: tuple[int, ...], dtype: type) -> Array | None:
    """Room for values that are needed twice. A GPU has none, since it would rather work them out again."""
    return None if tuning.current().fused else jnp.zeros(shape, dtype)


def spread(
    expand: Callable[[State, Tree], tuple[State, Array]],
    finish: Callable[[Array], Array],
    state: State,
    rows: Tree,
) -> Array:
    """For each of the `rows`, `finish` of the lanes that it expands into.

    A row may start from the state that any earlier one left, or from the first. The CPU takes the rows in
    turn, and the GPU puts the lanes of many side by side.
    """
    if not tuning.current().fused:

        def one(state: State, row: Tree) -> tuple[State, Array]:
            state, lanes = expand(state, row)
            return state, finish(lanes)

        return lax.scan(one, state, rows)[1]

    def together(group: Tree) -> Array:
        lanes = jax.vmap(lambda row: expand(state, row)[1], out_axes=-2)(group)
        found = finish(lanes.reshape(*lanes.shape[:-2], -1))
        return jnp.moveaxis(found.reshape(*found.shape[:-1], *lanes.shape[-2:]), -2, 0)

    count = len(jax.tree.leaves(rows)[0])
    each_row = jax.eval_shape(expand, state, jax.tree.map(lambda x: x[0], rows))[1].size
    groups = -(-count // max(_SPREAD // each_row, 1))
    index = np.arange(groups * -(-count // groups)).reshape(groups, -1) % count
    found = lax.map(together, jax.tree.map(lambda x: x[index], rows))
    return found.reshape(-1, *found.shape[2:])[:count]
