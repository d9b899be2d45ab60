"""The compiled program: draw, solve and tally a range of replicates without leaving the device."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import ArrayLike

from oracle_sim.backend.lanes import keep
from oracle_sim.backend.passes import Arrays, Shape, lowest, over_spans, totals
from oracle_sim.estimators import Fitter
from oracle_sim.sampling.protocol import Draws, Sampler
from oracle_sim.simulation.records import Cells, Records
from oracle_sim.solvers.protocol import Solver
from oracle_sim.statistics import own
from oracle_sim.statistics.built_in import BUILT_IN, SLACK_HISTOGRAM
from oracle_sim.statistics.kinds import Statistic, Terms
from oracle_sim.statistics.tally import DEVIATION_BINS, NUDGE, SLACK_BINS, SLACK_TOP, Bins, Tally
from oracle_sim.theorem import Replicate


class Arguments(NamedTuple):
    """They are data, as n, lam and R are, so one compilation serves a sweep."""

    sampler: Sampler
    solver: Solver
    fitter: Fitter
    cells: Cells


class Static(NamedTuple):
    """What a compilation is specialized to, besides shapes."""

    powers: int  # of the weights to sum
    statistics: tuple[Statistic, ...]  # the user's own


class _Observed(NamedTuple):
    """What each replicate adds, by the way in which it merges."""

    weight: Array | None
    counts: Arrays
    sums: Arrays
    means: Arrays
    leasts: Arrays
    bins: Arrays


def _bins_of(name: str) -> Bins:
    return SLACK_BINS if name == SLACK_HISTOGRAM.name else DEVIATION_BINS


def _bin(values: Array, bins: Bins, top: Array | float) -> Array:
    first_edge = (1023 - bins.octaves) << bins.bits
    leading = lax.bitcast_convert_type(values * (NUDGE / top), jnp.int64) >> (52 - bins.bits)
    return jnp.clip(leading.astype(jnp.int32) - (first_edge - 1), 0, bins.size - 1)


def _observe(statistics: tuple[Statistic, ...], arguments: Arguments, draws: Draws, live: Array) -> _Observed:
    _, solver, fitter, cells = arguments

    def built_in(record: object, *per: str) -> Terms:
        each = (statistic.terms(record, solver.brackets) for statistic in BUILT_IN if statistic.per in per)
        return {key: x for terms in each for key, x in terms.items()}

    def of_cell(replicate: Replicate) -> Terms:
        users = {key: x for statistic in statistics for key, x in own.terms(statistic, replicate).items()}
        return built_in(replicate, "cell") | users

    records = Records(solver, fitter, cells, draws.counts, live)
    by_cell, by_threshold = records.replicates(of_cell, lambda x: built_in(x, "threshold"))
    terms = records.fits(lambda x: built_in(x, "lam")) | records.suprema(lambda x: built_in(x, "S", "R"))
    terms |= by_cell | by_threshold | {"count/replicates": live, "sum/weight": live}
    if not fitter.exact:
        terms |= records.fits(own.fit_terms)
    merged_by: dict[str, Terms] = {kind: {} for kind in ("count", "sum", "mean", "least", "histogram")}
    for key, x in terms.items():
        kind, name = key.split("/")
        top = SLACK_TOP if name == SLACK_HISTOGRAM.name else cells.deviation_top
        merged_by[kind][name] = _bin(x, _bins_of(name), top) if kind == "histogram" else x
    return _Observed(draws.weight, *merged_by.values())


def _empty(powers: int, observed: _Observed) -> Arrays:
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


def _add(powers: int, state: Arrays, observed: _Observed, index: Array, live: Array) -> Arrays:
    weight, state = jnp.where(live, 1.0 if observed.weight is None else observed.weight, 0.0), dict(state)
    weights = keep([weight ** (k + 1) for k in range(powers)])
    terms = {f"count/{name}": [jnp.where(x & live, 1.0, 0.0)] for name, x in observed.counts.items()}
    terms |= {f"sum/{name}": [jnp.where(x, w, 0.0) for w in weights] for name, x in observed.sums.items()}
    for name, x in observed.means.items():
        # Sums are taken around the first replicate's value, so a constant has exactly no variance.
        shift = state[f"shift/{name}"]
        shift = state[f"shift/{name}"] = keep(jnp.where(jnp.isnan(shift), x[:, 0], shift))
        away = x - shift[:, None]
        terms[f"mean/{name}"] = [w * away for w in weights]
        terms[f"spread/{name}"] = [w * away * away for w in weights]
    for key, by_power in totals(terms).items():
        state[key] += jnp.stack(by_power).reshape(state[key].shape)
    for name, x in observed.bins.items():
        histogram = state[f"sum/{name}"]
        flat, size = histogram.ravel(), histogram.shape[-1]
        for power, w in enumerate(weights):
            place = keep(x + size * (power * len(x) + jnp.arange(len(x), dtype=jnp.int32)[:, None]))
            flat = flat.at[place].add(w, mode="promise_in_bounds", wrap_negative_indices=False)
        state[f"sum/{name}"] = flat.reshape(histogram.shape)
    for name, x in observed.leasts.items():
        state[f"least/{name}"], state[f"where/{name}"] = lowest(
            state[f"least/{name}"], state[f"where/{name}"], jnp.where(live, x, jnp.inf), index
        )
    return state


def tally_spans(arguments: Arguments, spans: Array, shape: Shape, static: Static) -> Arrays:
    """Running sums over each span (start, stop) of replicates, for `finish`."""
    observe, powers = partial(_observe, static.statistics, arguments), static.powers
    return over_spans(
        spans,
        shape,
        lambda index: arguments.sampler.draw(index),
        observe,
        partial(_empty, powers),
        partial(_add, powers),
    )


def finish(sums: Mapping[str, ArrayLike]) -> Tally:
    """On the host, turn sums around a shift into means and spreads."""
    tally = {key: np.asarray(x) for key, x in sums.items()}
    weight = np.maximum(tally["sum/weight"][:, None], 1e-300)
    for name in [key.removeprefix("shift/") for key in tally if key.startswith("shift/")]:
        away = tally[f"mean/{name}"] / weight
        tally[f"spread/{name}"] = np.maximum(tally[f"spread/{name}"] - away * tally[f"mean/{name}"], 0)
        tally[f"mean/{name}"] = tally.pop(f"shift/{name}") + away
    return tally
