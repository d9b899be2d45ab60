"""The oracle inequality, on a batch of samples.

With J(f) = P l_f + lam |f|^2, Jn its empirical version and f the minimizer of Jn,

    J(f) <= inf over |g| <= R of J(g) + 2 sup over |h| <= S of |P l_h - Pn l_h|.

The small functions use arithmetic alone, so they serve one sample on the host and a batch on the device.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from oracle_sim.backend.lanes import Leaf, fold, greater, keep
from oracle_sim.checks import ROUNDING
from oracle_sim.solvers.protocol import Bracket, Optimum, Solver


def slack(oracle: Any, deviation: Any, population_objective: Any) -> Any:
    return oracle + 2 * deviation - population_objective


def fails(oracle: Any, deviation: Any, population_objective: Any) -> Any:
    """Whether J(f) exceeds oracle + 2 deviation by more than rounding."""
    return slack(oracle, deviation, population_objective) < -ROUNDING


def split(
    oracle: Any, deviation: Any, population_objective: Any, empirical: Any, comparator: Any
) -> dict[str, Any]:
    """The slack of each step of the proof, given Jn at the fit (`empirical`) and at the oracle's g."""
    return {
        "slack_fit": empirical + deviation - population_objective,  # J(f) <= Jn(f) + deviation
        "slack_minimizer": comparator - empirical,  # Jn(f) <= Jn(g)
        "slack_comparator": oracle + deviation - comparator,  # Jn(g) <= J(g) + deviation
    }


class Cells(NamedTuple):
    """C cells (lam, R) at one n. The fit ignores R and the deviation sees only a radius, so each distinct
    value is solved once and the cells index them."""

    n: Leaf
    population: Leaf  # (m, 2)
    lams: Leaf
    radii: Leaf  # every S and R, ascending
    lam_index: Leaf  # (C,)
    S_index: Leaf  # (C,)
    R_index: Leaf  # (C,)
    oracle: Bracket  # (C, 1)
    comparator_losses: Leaf  # (C, 2m) of the oracle's g
    epsilon: Leaf  # (C, bounds x deltas)
    deviation_top: Leaf


class Outcome(NamedTuple):
    """Each array ends in the replicates. `by_lam` and `by_radius` have a row for each distinct value."""

    fit: Optimum
    by_lam: dict[str, Array]
    by_radius: dict[str, Array]
    by_cell: dict[str, Array]
    # Per cell too, but only for comparisons.
    population_objective: Array
    deviation: Bracket
    violation: Array
    pitfall: Bracket  # surely, and possibly
    gap: Array


def evaluate(solver: Solver, cells: Cells, counts: Array, live: Array) -> Outcome:
    """For `counts` (m, 2, B). Replicates that are not `live` only pad the batch, and cost no search."""
    P = cells.population[..., None]
    Pn = keep(jnp.where(live, counts / cells.n, 0.0))
    discrepancy = keep(jnp.where(live, P - Pn, 0.0))
    fit, deviations = solver.fit_and_deviation(Pn, cells.lams, discrepancy, cells.radii)
    risk = fold(P[:, 0] * fit.losses[0] + P[:, 1] * fit.losses[1], axis=1)
    objective = keep(risk + cells.lams[:, None] * fit.norm2)

    def rows(values: Array, index: Array) -> Array:
        return keep(values.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False))

    def at(index: Array) -> Bracket:
        lower = rows(deviations.lower, index)
        return Bracket(lower, rows(deviations.upper, index) if solver.brackets else lower)

    at_S, at_R, oracle = at(cells.S_index), at(cells.R_index), cells.oracle
    J, Jn = rows(objective, cells.lam_index), rows(fit.upper, cells.lam_index)
    comparator = keep(oracle.upper - cells.comparator_losses @ discrepancy.reshape(-1, len(live)))
    # A fit that is up to eta short of optimal may exceed the bound by eta.
    eta = rows(fit.upper - fit.lower, cells.lam_index) if solver.brackets else 0.0
    widths = greater(at_S.upper - at_S.lower, at_R.upper - at_R.lower)
    return Outcome(
        fit,
        by_lam={"empirical_objective": fit.upper, "population_objective": objective, "risk": risk},
        by_radius={"deviation": deviations.lower}
        | ({"deviation_upper": deviations.upper} if solver.brackets else {}),
        by_cell={"slack": keep(slack(oracle.upper, at_S.lower, J))}
        | split(oracle.upper, at_S.lower, J, Jn, comparator),
        population_objective=J,
        deviation=at_S,
        violation=fails(oracle.upper + eta, at_S.upper, J) | jnp.isnan(J + at_S.upper),
        pitfall=Bracket(fails(oracle.upper, at_R.upper, J), fails(oracle.lower, at_R.lower, J)),
        gap=greater(greater(widths, eta), oracle.upper - oracle.lower),
    )
