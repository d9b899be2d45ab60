"""What every estimator offers: a score from each sample."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import equinox as eqx
from jax import Array
from jaxtyping import Float, Int

from oracle_sim.backend.bits import Stream
from oracle_sim.naming import Named
from oracle_sim.problem import Problem
from oracle_sim.solvers.protocol import Grid, Optimum, Solver, Weights


class Samples(NamedTuple):
    counts: Int[Array, "m 2 B"]
    frequencies: Weights  # Pn
    discrepancy: Weights  # P - Pn
    stream: Stream  # keyed by the seed, n and the replicates. Fork it before drawing.


class Fits(NamedTuple):
    """The scores at G values of lam. `optimum.upper` is their Jn under the problem's own loss."""

    optimum: Optimum
    duality_gap: Float[Array, "G B"] | None = None  # of the estimator's own objective
    chosen: Int[Array, "G B"] | None = None  # a place in `Estimator.candidates`


class Cost(NamedTuple):
    """Roughly, of one fit on one CPU core, besides what it asks of the solver."""

    seconds: float
    bytes: float


class Fitter(eqx.Module):
    """An estimator that is ready for one problem."""

    # Whether it minimizes Jn, as the theorem's fit does. If not, the fit's `lower` is never read.
    exact: ClassVar[bool] = False

    @abstractmethod
    def fit(self, solver: Solver, samples: Samples, lam: Grid) -> Fits:
        """For ascending `lam`."""


class Estimator(Named, ABC):
    @property
    def candidates(self) -> tuple[float, ...]:
        """The values of lam that it chooses among, if it does."""
        return ()

    @property
    def random(self) -> bool:
        """Whether it draws from the samples' stream."""
        return False

    @property
    def needs_solver(self) -> bool:
        return False

    def solves(self, lams: int) -> int:
        """How many fits it asks of the solver for one sample, besides the theorem's at each lam."""
        return 0

    def fits(self, lams: int) -> int:
        """How many times its `cost` one sample takes at so many values of lam."""
        return lams

    def cost(self, problem: Problem) -> Cost:
        return Cost(1e-9 * problem.m**2, 8 * problem.m**2)

    @abstractmethod
    def prepare(self, problem: Problem) -> Fitter:
        """Refuses a problem that it cannot serve."""
