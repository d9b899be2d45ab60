"""The compiled program: draw, solve and tally a range of replicates without leaving the device."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from oracle_sim.backend.engine import Shape, Sums
from oracle_sim.backend.lanes import fold, keep, lesser
from oracle_sim.estimators import Fitter
from oracle_sim.sampling.protocol import Sampler
from oracle_sim.simulation.records import Cells, Records
from oracle_sim.solvers.protocol import Solver
from oracle_sim.statistics import own
from oracle_sim.statistics.built_in import BUILT_IN
from oracle_sim.statistics.kinds import Statistic, Terms
from oracle_sim.statistics.tally import DEVIATION_BINS, NUDGE, SLACK_BINS, SLACK_TOP, Bins, Tally
from oracle_sim.theorem import Replicate

Arrays = dict[str, Array]


class Arguments(NamedTuple):
    """They are data, as n, lam and R are, so one compilation serves a sweep."""

    sampler: Sampler
    solver: Solver
    fitter: Fitter
    cells: Cells


class Static(NamedTuple):
    """What a compilation is specialized to, besides its arguments' shapes."""

    shape: Shape
    powers: int  # of the weights to sum
    statistics: tuple[Statistic, ...]  # the user's own


class _Observed(NamedTuple):
    """Per-replicate arrays, by the way in which they merge."""

    counts: Arrays
    sums: Arrays
    means: Arrays
    leasts: Arrays
    bins: Arrays


def _bin(values: Array, bins: Bins, top: Array | float) -> Array:
    first_edge = (1023 - bins.octaves) << bins.bits
    leading = lax.bitcast_convert_type(values * (NUDGE / top), jnp.int64) >> (52 - bins.bits)
    return jnp.clip(leading.astype(jnp.int32) - (first_edge - 1), 0, bins.size - 1)


def _bins_of(name: str) -> Bins:
    return SLACK_BINS if name == "slack_histogram" else DEVIATION_BINS


@partial(jax.jit, static_argnums=0)  # so that finding the shapes and running share one trace
def _observe(
    statistics: tuple[Statistic, ...],
    solver: Solver,
    fitter: Fitter,
    cells: Cells,
    counts: Array,
    live: Array,
) -> _Observed:
    def built_in(record: object, *per: str) -> Terms:
        each = (statistic.terms(record, solver.brackets) for statistic in BUILT_IN if statistic.per in per)
        return {key: x for terms in each for key, x in terms.items()}

    def of_cell(replicate: Replicate) -> Terms:
        users = {key: x for statistic in statistics for key, x in own.terms(statistic, replicate).items()}
        return built_in(replicate, "cell") | users

    records = Records(solver, fitter, cells, counts, live)
    by_cell, by_threshold = records.replicates(of_cell, lambda x: built_in(x, "threshold"))
    terms = records.fits(lambda x: built_in(x, "lam")) | records.suprema(lambda x: built_in(x, "S", "R"))
    terms |= by_cell | by_threshold | {"count/replicates": live, "sum/weight": live}

    def merged_by(kind: str) -> Arrays:
        return {key.removeprefix(f"{kind}/"): x for key, x in terms.items() if key.startswith(f"{kind}/")}

    bins = {
        name: _bin(x, _bins_of(name), SLACK_TOP if _bins_of(name) is SLACK_BINS else cells.deviation_top)
        for name, x in merged_by("histogram").items()
    }
    return _Observed(merged_by("count"), merged_by("sum"), merged_by("mean"), merged_by("least"), bins)


def _empty(observed: _Observed, powers: int) -> Arrays:
    state = {f"count/{name}": jnp.zeros(x.shape[:-1]) for name, x in observed.counts.items()}
    state |= {f"sum/{name}": jnp.zeros((powers, *x.shape[:-1])) for name, x in observed.sums.items()}
    state |= {
        f"sum/{name}": jnp.zeros((powers, len(x), _bins_of(name).size)) for name, x in observed.bins.items()
    }
    for name, x in observed.means.items():
        state[f"shift/{name}"] = jnp.full(len(x), jnp.nan)
        state[f"mean/{name}"] = state[f"spread/{name}"] = jnp.zeros((powers, len(x)))
    for name, x in observed.leasts.items():
        state[f"least/{name}"] = state[f"where/{name}"] = jnp.full(len(x), jnp.inf)
    return state


def _add(state: Arrays, observed: _Observed, index: Array, live: Array, weights: list[Array]) -> Arrays:
    def total(x: Array) -> Array:
        return fold(x, axis=x.ndim - 1)

    new = {f"count/{name}": total(jnp.where(x & live, 1.0, 0.0)) for name, x in observed.counts.items()}
    for name, x in observed.sums.items():
        new[f"sum/{name}"] = jnp.stack([total(jnp.where(x, w, 0.0)) for w in weights])
    state = dict(state)
    for name, x in observed.means.items():
        # Sums are taken around the first replicate's value, so a constant has exactly no variance.
        shift = state[f"shift/{name}"]
        shift = state[f"shift/{name}"] = keep(jnp.where(jnp.isnan(shift), x[:, 0], shift))
        away = x - shift[:, None]
        new[f"mean/{name}"] = jnp.stack([total(w * away) for w in weights])
        new[f"spread/{name}"] = jnp.stack([total(w * away * away) for w in weights])
    for name, x in observed.bins.items():
        histogram = state[f"sum/{name}"]
        flat, size = histogram.ravel(), histogram.shape[-1]
        for power, w in enumerate(weights):
            place = keep(x + size * (power * len(x) + jnp.arange(len(x), dtype=jnp.int32)[:, None]))
            flat = flat.at[place].add(w, mode="promise_in_bounds", wrap_negative_indices=False)
        state[f"sum/{name}"] = flat.reshape(histogram.shape)
    for name, x in observed.leasts.items():
        state[f"least/{name}"], state[f"where/{name}"] = _lower(
            state[f"least/{name}"], state[f"where/{name}"], keep(jnp.where(live, x, jnp.inf)), index
        )
    return state | {key: state[key] + value for key, value in new.items()}


def _lower(least: Array, where: Array, x: Array, index: Array) -> tuple[Array, Array]:
    own = fold(x, axis=1, op=lesser)

    def locate() -> Array:
        first = fold(jnp.where(x == own[:, None], index.astype(float), jnp.inf), axis=1, op=lesser)
        return jnp.where(own < least, first, where)

    return lesser(own, least), lax.cond((own < least).any(), locate, lambda: where)  # records are rare


def tally_range(arguments: Arguments, start: Array, stop: Array, static: Static) -> Arrays:
    """Running sums over replicates start, ..., stop - 1, for `finish`."""
    (batch, tile), sampler = static.shape, arguments.sampler
    observe = partial(_observe, static.statistics, *arguments[1:])

    def one_batch(number: Array, state: Arrays) -> Arrays:
        first = start + number * batch
        draws = keep(sampler.draw(keep(jnp.minimum(first + jnp.arange(batch), stop - 1))))

        def one_tile(part: Array, state: Arrays) -> Arrays:
            counts, weight = jax.tree.map(
                lambda x: lax.dynamic_slice_in_dim(x, part * tile, tile, x.ndim - 1), draws
            )
            index = first + part * tile + jnp.arange(tile)
            live = keep(index < stop)
            weights = keep(
                [
                    jnp.where(live, 1.0 if weight is None else weight, 0.0) ** (k + 1)
                    for k in range(static.powers)
                ]
            )
            return _add(state, observe(keep(counts), live), index, live, weights)

        return lax.fori_loop(0, (jnp.minimum(stop - first, batch) + tile - 1) // tile, one_tile, state)

    counts = jnp.zeros((*arguments.cells.population.shape, tile), jnp.int32)
    observed = jax.eval_shape(observe, counts, jnp.zeros(tile, bool))
    return lax.fori_loop(0, (stop - start + batch - 1) // batch, one_batch, _empty(observed, static.powers))


def finish(sums: Sums) -> Tally:
    """On the host, turn sums around a shift into means and spreads."""
    tally = {key: value for key, value in sums.items() if not key.startswith("shift/")}
    weight = np.maximum(sums["sum/weight"][:, None], 1e-300)
    for name in (key.removeprefix("shift/") for key in sums if key.startswith("shift/")):
        away = sums[f"mean/{name}"] / weight
        tally[f"mean/{name}"] = sums[f"shift/{name}"] + away
        tally[f"spread/{name}"] = np.maximum(sums[f"spread/{name}"] - away * sums[f"mean/{name}"], 0)
    return tally
