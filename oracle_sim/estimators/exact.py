"""The theorem's fit."""

from oracle_sim.estimators.protocol import Estimator, Fitter, Samples
from oracle_sim.problem import Problem
from oracle_sim.solvers.protocol import Bracket, Grid, Optimum, Solver


class _BySolver(Fitter):
    exact = True

    def fit(self, solver: Solver, samples: Samples, lam: Grid) -> Optimum:
        return solver.fit(samples.frequencies, lam)

    def fit_and_supremum(
        self, solver: Solver, samples: Samples, lam: Grid, radii: Grid
    ) -> tuple[Optimum, Bracket]:
        return solver.fit_and_supremum(samples.frequencies, lam, samples.discrepancy, radii)


class Exact(Estimator):
    """Minimizes Pn l + lam |f|^2 under the problem's own loss."""

    def prepare(self, problem: Problem) -> Fitter:
        return _BySolver()
