"""The simulation's kernel: draw, solve and tally a range of replicates without leaving the device."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from oracle_sim import theorem
from oracle_sim.backend.lanes import fold, keep, lesser
from oracle_sim.checks import CLOSED_GAP, ROUNDING
from oracle_sim.sampling import Sampler
from oracle_sim.solvers.protocol import Solver
from oracle_sim.statistics.tally import DEVIATION_BINS, NUDGE, SLACK_BINS, SLACK_TOP, Bins, Tally
from oracle_sim.theorem import Cells

Arrays = dict[str, Array]


class Shape(NamedTuple):
    """What a compilation is specialized to, besides its arguments' shapes."""

    batch: int  # replicates drawn at once, so that each of the sampler's tables is reused while cached
    tile: int  # replicates solved at once, so that the solver's arrays stay cached
    powers: int  # of the weights to sum


class _Observed(NamedTuple):
    """Per-replicate arrays, by the way in which they are tallied."""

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


@jax.jit  # so that finding the shapes and running share one trace
def _observe(solver: Solver, cells: Cells, counts: Array, live: Array) -> _Observed:
    outcome = theorem.evaluate(solver, cells, counts, live)
    oracle, J, deviation = cells.oracle, outcome.population_objective, outcome.deviation
    epsilon = cells.epsilon[..., None]
    # Where a bracket straddles a threshold, the replicate counts as a failure, but not as a sure one.
    failure = deviation.upper[:, None] > keep(epsilon + ROUNDING)
    exceeded = J[:, None] > keep(oracle.lower[:, None] + 2 * epsilon + ROUNDING)
    ratio = jnp.where(deviation.upper > ROUNDING, (J - oracle.upper) / deviation.upper, -jnp.inf)
    observed = _Observed(
        counts={"replicates": live, "violations": outcome.violation},
        sums={
            "weight": live,
            "attained": outcome.fit.attained,
            "pitfall": outcome.pitfall.lower,
            "failure": failure,
            "inequality_failure": exceeded,
        },
        means=outcome.by_lam | outcome.by_radius | outcome.by_cell,
        leasts={
            "slack": outcome.by_cell["slack"],
            "minus_ratio": -ratio,
            "minus_deviation": -outcome.by_radius["deviation"],
        },
        bins={
            f"{name}_histogram": _bin(x, DEVIATION_BINS, cells.deviation_top)
            for name, x in outcome.by_radius.items()
        }
        | {"slack_histogram": _bin(outcome.by_cell["slack"], SLACK_BINS, SLACK_TOP)},
    )
    if solver.brackets:
        sure = deviation.lower[:, None] > epsilon + ROUNDING
        observed.counts.update(open_gaps=outcome.gap > CLOSED_GAP, undecided=failure & ~sure)
        observed.sums.update(
            possible_pitfall=outcome.pitfall.upper,
            sure_failure=sure,
            sure_inequality_failure=J[:, None] > oracle.upper[:, None] + 2 * epsilon + ROUNDING,
        )
        observed.leasts.update(minus_gap=-outcome.gap)
    return observed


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


def tally_range(
    sampler: Sampler, solver: Solver, cells: Cells, start: Array, stop: Array, shape: Shape
) -> Arrays:
    """Running sums over replicates start, ..., stop - 1, for `finish`."""
    batch, tile = shape.batch, shape.tile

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
                    for k in range(shape.powers)
                ]
            )
            return _add(state, _observe(solver, cells, keep(counts), live), index, live, weights)

        return lax.fori_loop(0, (jnp.minimum(stop - first, batch) + tile - 1) // tile, one_tile, state)

    counts = jnp.zeros((*cells.population.shape, tile), jnp.int32)
    observed = jax.eval_shape(_observe, solver, cells, counts, jnp.zeros(tile, bool))
    return lax.fori_loop(0, (stop - start + batch - 1) // batch, one_batch, _empty(observed, shape.powers))


def finish(sums: dict[str, np.ndarray]) -> Tally:
    """On the host, turn sums around a shift into means and spreads."""
    tally = {key: value for key, value in sums.items() if not key.startswith("shift/")}
    weight = np.maximum(sums["sum/weight"][:, None], 1e-300)
    for name in (key.removeprefix("shift/") for key in sums if key.startswith("shift/")):
        away = sums[f"mean/{name}"] / weight
        tally[f"mean/{name}"] = sums[f"shift/{name}"] + away
        tally[f"spread/{name}"] = np.maximum(sums[f"spread/{name}"] - away * sums[f"mean/{name}"], 0)
    return tally
