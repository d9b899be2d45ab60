"""From a batch of samples to the theorem's records, and functions of one record mapped over them."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from oracle_sim.backend.lanes import Leaf, divided, inner, keep, settle, sums
from oracle_sim.estimators import Fitter, Samples
from oracle_sim.solvers.protocol import Bracket, Solver
from oracle_sim.theorem import Fit, Replicate, Supremum, Threshold

Out = TypeVar("Out")
Fields = dict[str, Leaf]


class Cells(NamedTuple):
    """C cells (lam, R) at one n. The fit ignores R and the deviation sees only a radius, so each distinct
    value is solved once and the cells index them."""

    n: Float[Leaf, ""]
    population: Float[Leaf, "m 2"]
    lams: Float[Leaf, " lams"]
    radii: Float[Leaf, " radii"]  # every S and R, ascending
    lam_index: Int[Leaf, " C"]
    S_index: Int[Leaf, " C"]
    R_index: Int[Leaf, " C"]
    oracle: Bracket  # of shape (C,)
    oracle_losses: Float[Leaf, "C m 2"]
    epsilon: Float[Leaf, "C T"]
    deviation_top: Float[Leaf, ""]


def _rows(values: Array, index: Array) -> Array:
    return keep(values.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False))


class Records:
    """Solves for `counts`. Replicates that are not `live` only pad the batch, and cost no search.

    Each method maps a function of one record, and returns arrays with the rows first and the replicates last.
    """

    def __init__(
        self,
        solver: Solver,
        fitter: Fitter,
        cells: Cells,
        counts: Int[Array, "m 2 B"],
        live: Bool[Array, " B"],
    ) -> None:
        P = cells.population[..., None]
        counts = settle(counts)
        if solver.brackets:  # a search skips weights of 0, and its ties can turn on their last bit
            Pn = keep(jnp.where(live, counts / cells.n, 0.0))
            samples = Samples(counts, Pn, keep(jnp.where(live, P - Pn, 0.0)))
        else:
            Pn = keep(divided(counts, cells.n))
            samples = Samples(counts, Pn, keep(P - Pn))
        fit, deviation = fitter.fit_and_supremum(solver, samples, cells.lams, cells.radii)
        # Sums over the points are batched by hand: vmap would move the replicates out of the vector lanes.
        (risk,) = sums(
            lambda p, q, minus, plus: [p * minus + q * plus],
            P[None, :, 0],
            P[None, :, 1],
            *fit.losses,
            axis=1,
        )
        shift = (cells.oracle_losses * cells.population).sum(axis=(1, 2))[:, None] - inner(
            cells.oracle_losses, counts
        ) / cells.n
        self._cells, self._counts, self._exact = cells, counts.astype(float), fitter.exact
        self._brackets, self._deviation = solver.brackets, deviation
        self._empirical_oracle = keep(cells.oracle.upper[:, None] - shift)
        self._fits = {
            "score": fit.score,
            "predictions": jnp.where(fit.negative, -1, 1).astype(jnp.int8),
            "norm2": fit.norm2,
            "attained": fit.attained,
            "risk": risk,
            "empirical_objective": fit.upper,
            "population_objective": keep(risk + cells.lams[:, None] * fit.norm2),
            "shortfall": fit.upper - fit.lower,
        }

    def _map(self, function: Callable[[Fields], Out], by_row: Fields, varying: Fields) -> Out:
        shared = {"n": self._cells.n, "probabilities": self._cells.population, "exact": self._exact}
        # Without brackets this is a constant, and the compiler drops what reads it.
        constant = {} if self._brackets and self._exact else {"shortfall": 0.0}

        def one(counts: Array, row: Fields, own: Fields) -> Out:
            return function(shared | {"counts": counts} | row | own | constant)

        replicates = jax.vmap(one, (-1, None, -1), -1)
        return jax.vmap(replicates, (None, 0, 0))(self._counts, by_row, varying)

    def fits(self, function: Callable[[Fit], Out]) -> Out:
        """A row for each distinct lam."""
        return self._map(lambda x: function(Fit(**x)), {"lam": self._cells.lams}, self._fits)

    def suprema(self, function: Callable[[Supremum], Out]) -> Out:
        """A row for each distinct radius."""
        return jax.vmap(jax.vmap(lambda *ends: function(Supremum(*ends)), out_axes=-1))(*self._deviation)

    def replicates(
        self, function: Callable[[Replicate], Out], against: Callable[[Threshold], Out]
    ) -> tuple[Out, Out]:
        """A row for each cell. The values of `against` have a second axis, for the thresholds."""
        cells, (lower, upper) = self._cells, self._deviation
        by_row = {
            "lam": cells.lams[cells.lam_index],
            "R": cells.radii[cells.R_index],
            "S": cells.radii[cells.S_index],
            "oracle": cells.oracle.upper,
            "oracle_lower": cells.oracle.lower,
        }
        varying = {name: _rows(x, cells.lam_index) for name, x in self._fits.items()}
        varying["empirical_oracle"] = self._empirical_oracle
        for name, index in (("deviation", cells.S_index), ("deviation_at_R", cells.R_index)):
            varying[name] = _rows(lower, index)
            varying[f"{name}_upper"] = _rows(upper, index) if self._brackets else varying[name]

        def one_threshold(epsilon: Array) -> Out:
            def one(values: Fields) -> Out:
                epsilon = values.pop("epsilon")
                return against(Threshold(Replicate(**values), epsilon))

            return self._map(one, by_row | {"epsilon": epsilon}, varying)

        return self._map(lambda x: function(Replicate(**x)), by_row, varying), jax.vmap(one_threshold, 1, 1)(
            cells.epsilon
        )
