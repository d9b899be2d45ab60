"""The compiled program: draw, solve and tally a range of replicates without leaving the device."""

from collections.abc import Mapping
from functools import partial
from itertools import repeat
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.nn import logsumexp
from numpy.typing import ArrayLike

from oracle_sim.backend.lanes import keep
from oracle_sim.backend.passes import Arrays, Shape, binned, lowest, over_spans, totals
from oracle_sim.bounds.protocol import Rule
from oracle_sim.estimators import Fitter
from oracle_sim.sampling.protocol import Draws, Sampler
from oracle_sim.simulation.records import Batch, Cells
from oracle_sim.simulation.terms import Static, of_batch
from oracle_sim.solvers.protocol import Solver
from oracle_sim.statistics.built_in import SLACK_HISTOGRAM
from oracle_sim.statistics.kinds import Terms
from oracle_sim.statistics.tally import DEVIATION_BINS, NUDGE, SLACK_BINS, SLACK_TOP, Bins, Tally


class Arguments(NamedTuple):
    """They are data, as n, lam and R are, so one compilation serves a sweep."""

    sampler: Sampler
    solver: Solver
    fitters: tuple[Fitter, ...]
    rules: tuple[Rule, ...]
    cells: Cells


class _Observed(NamedTuple):
    """What each replicate adds, by the way in which it merges."""

    weight: Array | None
    log_weight: Array | None
    counts: Arrays
    sums: Arrays
    logs: Arrays
    means: Arrays
    leasts: Arrays
    bins: Arrays


def _bins_of(name: str) -> Bins:
    return SLACK_BINS if name.startswith(SLACK_HISTOGRAM.name) else DEVIATION_BINS


def _bin(values: Array, bins: Bins, top: Array | float) -> Array:
    first_edge = (1023 - bins.octaves) << bins.bits
    leading = lax.bitcast_convert_type(values * (NUDGE / top), jnp.int64) >> (52 - bins.bits)
    return jnp.clip(leading.astype(jnp.int32) - (first_edge - 1), 0, bins.size - 1)


def _observe(static: Static, arguments: Arguments, drawn: tuple[Draws, Array], live: Array) -> _Observed:
    (_, solver, fitters, rules, cells), (draws, index) = arguments, drawn
    batch = Batch(solver, cells, static.computed, draws.counts, index, live)
    terms = of_batch(static, batch, fitters, rules) | {"count/replicates": live, "sum/weight": live}
    merged_by: dict[str, Terms] = {kind: {} for kind in ("count", "sum", "log", "mean", "least", "histogram")}
    for key, x in terms.items():
        kind, name = key.split("/")
        top = SLACK_TOP if _bins_of(name) is SLACK_BINS else cells.deviation_top
        merged_by[kind][name] = _bin(x, _bins_of(name), top) if kind == "histogram" else x
    if draws.log_weight is None:
        merged_by["log"].clear()
    return _Observed(draws.weight, draws.log_weight, *merged_by.values())


def _empty(powers: int, observed: _Observed) -> Arrays:
    state = {f"count/{name}": jnp.zeros(x.shape[:-1]) for name, x in observed.counts.items()}
    state |= {f"sum/{name}": jnp.zeros((powers, *x.shape[:-1])) for name, x in observed.sums.items()}
    state |= {
        f"sum/{name}": jnp.zeros((powers, len(x), _bins_of(name).size)) for name, x in observed.bins.items()
    }
    state |= {f"log/{name}": jnp.full((powers, *x.shape[:-1]), -jnp.inf) for name, x in observed.logs.items()}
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
    for name, x in observed.logs.items():
        assert observed.log_weight is not None
        logs = jnp.where(x & live, observed.log_weight, -jnp.inf)
        added = jnp.stack([logsumexp((k + 1) * logs, axis=-1) for k in range(powers)])
        state[f"log/{name}"] = jnp.logaddexp(state[f"log/{name}"], added)
    for name, x in observed.bins.items():
        key = f"sum/{name}"
        state[key] = jnp.stack([binned(*each) for each in zip(state[key], repeat(x), weights)])
    for name, x in observed.leasts.items():
        state[f"least/{name}"], state[f"where/{name}"] = lowest(
            state[f"least/{name}"], state[f"where/{name}"], jnp.where(live, x, jnp.inf), index
        )
    return state


def tally_spans(arguments: Arguments, spans: Array, shape: Shape, static: Static) -> Arrays:
    """Running sums over each span (start, stop) of replicates, for `finish`."""
    observe, powers = partial(_observe, static, arguments), static.powers
    return over_spans(
        spans,
        shape,
        lambda index: (arguments.sampler.draw(index), index),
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
