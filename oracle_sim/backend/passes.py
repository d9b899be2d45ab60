"""How a program takes its replicates, and sums over them."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from oracle_sim.backend import tuning
from oracle_sim.backend.lanes import Tree, fold, keep, lesser

Drawn = TypeVar("Drawn")
Seen = TypeVar("Seen")
State = TypeVar("State")
Arrays = dict[str, Array]
_MOST_COPIES = 128


class Shape(NamedTuple):
    """Of one call. It takes `spans` ranges of replicates, and returns a tally for each."""

    spans: int
    batch: int  # replicates of a span that are drawn at once; on a GPU, all of them
    tile: int  # of those, how many are solved at once, so that the solver's arrays stay cached


def totals(terms: Tree) -> Tree:
    """Each array summed over its last axis. Those of one shape are summed together."""
    if not tuning.current().fused:
        return jax.tree.map(lambda x: fold(x, x.ndim - 1), terms)
    arrays, structure = jax.tree.flatten(terms)

    def together(shape: tuple[int, ...]) -> Iterator[Array]:
        alike = [x for x in arrays if x.shape == shape]
        return iter(
            lax.reduce(alike, [0.0] * len(alike), lambda a, b: list(map(jnp.add, a, b)), (len(shape) - 1,))
        )

    found = {shape: together(shape) for shape in dict.fromkeys(x.shape for x in arrays)}
    return jax.tree.unflatten(structure, [next(found[x.shape]) for x in arrays])


def binned(histograms: Float[Array, "rows bins"], bins: Int[Array, "rows B"], weights: Array) -> Array:
    """With each replicate's weight added to its bin in every row.

    On a GPU, additions to one place wait for each other, so the lanes are shared out over several copies.
    """
    (rows, size), lanes = histograms.shape, bins.shape[-1]
    copies = min(max(lanes // (4 * size), 1), _MOST_COPIES) if tuning.current().fused else 1
    places = bins + size * jnp.arange(rows, dtype=jnp.int32)[:, None]

    def added(flat: Array, places: Array) -> Array:
        return flat.at[keep(places)].add(weights, mode="promise_in_bounds", wrap_negative_indices=False)

    if copies == 1:
        return added(histograms.ravel(), places).reshape(rows, size)
    places += histograms.size * (jnp.arange(lanes, dtype=jnp.int32) % copies)
    return histograms + added(jnp.zeros(copies * histograms.size), places).reshape(-1, rows, size).sum(axis=0)


def lowest(
    least: Float[Array, " rows"],
    where: Float[Array, " rows"],
    x: Float[Array, "rows B"],
    index: Int[Array, " B"],
) -> tuple[Array, Array]:
    """The running minimum of each row, and the first index to reach it."""

    def earlier(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
        first = (a[0] < b[0]) | (a[0] == b[0]) & (a[1] < b[1])
        return jnp.where(first, a[0], b[0]), jnp.where(first, a[1], b[1])

    if tuning.current().fused:
        places = jnp.broadcast_to(index.astype(float), x.shape)
        own, first = lax.reduce((x, places), (jnp.inf, jnp.inf), earlier, (1,))
        return lesser(own, least), jnp.where(own < least, first, where)
    own = fold(x := keep(x), axis=1, op=lesser)

    def locate() -> Array:
        first = fold(jnp.where(x == own[:, None], index.astype(float), jnp.inf), axis=1, op=lesser)
        return jnp.where(own < least, first, where)

    return lesser(own, least), lax.cond((own < least).any(), locate, lambda: where)  # records are rare


def over_spans(
    spans: Int[Array, "spans 2"],
    shape: Shape,
    draw: Callable[[Int[Array, " B"]], Drawn],
    observe: Callable[[Drawn, Bool[Array, " B"]], Seen],
    empty: Callable[[Seen], State],
    add: Callable[[State, Seen, Int[Array, " B"], Bool[Array, " B"]], State],
) -> State:
    """For each span, its replicates drawn, observed and added up.

    Those that only pad a batch are not live.
    """
    batch, tile = shape.batch, shape.tile
    if tuning.current().fused:  # one pass, with no loop
        index, stop = spans[:, :1] + jnp.arange(batch), spans[:, 1:]
        live = index < stop
        seen = observe(draw(jnp.minimum(index, stop - 1).clip(0).ravel()), live.ravel())
        by_span = jax.tree.map(lambda x: x.reshape(*x.shape[:-1], *live.shape), seen)
        return jax.vmap(lambda x, *at: add(empty(x), x, *at), (-2, 0, 0))(by_span, index, live)
    (start, stop), draw = spans[0], jax.jit(draw)  # so that finding the shapes and running share one trace

    def one_batch(number: Array, state: State) -> State:
        first = start + number * batch
        drawn = keep(draw(keep(jnp.minimum(first + jnp.arange(batch), stop - 1))))

        def one_tile(part: Array, state: State) -> State:
            own = jax.tree.map(lambda x: lax.dynamic_slice_in_dim(x, part * tile, tile, x.ndim - 1), drawn)
            index = first + part * tile + jnp.arange(tile)
            live = keep(index < stop)
            return add(state, observe(keep(own), live), index, live)

        return lax.fori_loop(0, (jnp.minimum(stop - first, batch) + tile - 1) // tile, one_tile, state)

    observe = jax.jit(observe)
    one = jax.tree.map(
        lambda x: jnp.zeros((*x.shape[:-1], tile), x.dtype), jax.eval_shape(draw, jnp.arange(batch))
    )
    state = empty(jax.eval_shape(observe, one, jnp.zeros(tile, bool)))
    return jax.tree.map(
        lambda x: x[None], lax.fori_loop(0, (stop - start + batch - 1) // batch, one_batch, state)
    )
