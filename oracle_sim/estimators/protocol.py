"""What every estimator offers: a score from each sample."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import equinox as eqx
from jax import Array
from jaxtyping import Int

from oracle_sim.naming import Named
from oracle_sim.problem import Problem
from oracle_sim.solvers.protocol import Bracket, Grid, Optimum, Solver, Weights


class Samples(NamedTuple):
    counts: Int[Array, "m 2 B"]
    frequencies: Weights  # Pn
    discrepancy: Weights  # P - Pn


class Fitter(eqx.Module):
    """An estimator that is ready for one problem."""

    # Whether it minimizes Jn, as the theorem's fit does. If not, the fit's `lower` is never read.
    exact: ClassVar[bool] = False

    @abstractmethod
    def fit(self, solver: Solver, samples: Samples, lam: Grid) -> Optimum:
        """The score at each lam, with `upper` its Jn under the problem's own loss."""

    def fit_and_supremum(
        self, solver: Solver, samples: Samples, lam: Grid, radii: Grid
    ) -> tuple[Optimum, Bracket]:
        return self.fit(solver, samples, lam), solver.supremum(samples.discrepancy, radii)


class Estimator(Named, ABC):
    @abstractmethod
    def prepare(self, problem: Problem) -> Fitter:
        """Refuses a problem that it cannot serve."""
