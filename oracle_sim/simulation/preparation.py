"""Turns a problem into the arguments of the kernel: a solver, oracles, cells and a sampler."""

from functools import cache, cached_property

import jax
import numpy as np
from jax import Array

from oracle_sim.backend.engine import Engine
from oracle_sim.bounds import Ball
from oracle_sim.checks import Floats
from oracle_sim.problem import Problem
from oracle_sim.results.plan import Cell, Part, Plan, deviation_radius
from oracle_sim.sampling import Sampler, proposal
from oracle_sim.sampling.exhaustive import exhaustive
from oracle_sim.sampling.multinomial import multinomial
from oracle_sim.simulation.request import Request
from oracle_sim.solvers import selection
from oracle_sim.solvers.protocol import Bracket, Optimum, Solver
from oracle_sim.statistics import tally
from oracle_sim.theorem import Cells


def minimize(solver: Solver, weights: Array, lam: Array, radius: Array) -> Optimum:
    """One lam and radius, for weights (B, m, 2). The result's fields start with B."""
    optimum = solver.minimize(weights.transpose(1, 2, 0), lam[None], radius[None])
    return jax.tree.map(lambda x: x[0].T, optimum)


class Workbench:
    """Prepares each thing when it is first needed, so that reopening a finished run costs nothing."""

    def __init__(
        self, problem: Problem, solver: str, radius: float, node_budget: int, engine: Engine
    ) -> None:
        self.problem, self.engine, self._settings = problem, engine, (solver, radius, node_budget)
        self.population = problem.distribution.probabilities
        self.oracle = cache(lambda lam, R: self.minimize(self.population, lam, R))

    @cached_property
    def solver(self) -> Solver:
        return selection.prepare(self.problem, *self._settings)

    @cached_property
    def _on_device(self) -> Solver:
        return self.engine.put(self.solver)

    def _minimize_each(self, weights: Floats, lam: float, radius: float) -> Optimum:
        return self.engine.call(minimize, self._on_device, weights, np.float64(lam), np.float64(radius))

    def minimize(self, weights: Floats, lam: float, radius: float) -> Optimum:
        """For one array of weights (m, 2)."""
        return jax.tree.map(lambda x: x[0], self._minimize_each(weights[None], lam, radius))

    def ball(self, S: float) -> Ball:
        return Ball(self.problem, float(S), self.solver.log_patterns(float(S)))

    def part(self, n: int, cells: list[Cell], request: Request | None = None) -> Part:
        """With the epsilons and outcomes of `request`, if any."""
        bounds, deltas = (request.bounds.values(), request.deltas) if request else ((), [])
        at_radius = cache(lambda S: [[b.epsilon(n, delta, self.ball(S)) for delta in deltas] for b in bounds])
        epsilon = np.array([at_radius(deviation_radius(cell.lam, cell.R)) for cell in cells], float)
        oracles = [self.oracle(cell.lam, cell.R) for cell in cells]
        return Part(
            n,
            cells,
            oracle=np.array([oracle.upper for oracle in oracles]),
            oracle_lower=np.array([oracle.lower for oracle in oracles]),
            epsilon=epsilon.reshape(len(cells), len(bounds), len(deltas)),
            outcomes=request.outcomes.get(n) if request else None,
        )

    def plan(self, request: Request) -> Plan:
        return Plan(
            problem=self.problem,
            identity=request.identity,
            method=request.method,
            seed=request.seed,
            solver=request.choice.name,
            solver_reason=request.choice.reason,
            node_budget=request.node_budget,
            bounds=list(request.bounds),
            deltas=request.deltas,
            parts=[self.part(n, cells, request) for n, cells in request.groups()],
            notes=request.notes,
            first_block=256 if self.solver.brackets else 1024,
            replicates=request.replicates,
            precision=request.precision,
            confidence=request.confidence,
            shards=request.shards,
        )

    def cells(self, part: Part) -> Cells:
        losses = [np.column_stack(self.oracle(cell.lam, cell.R).losses).ravel() for cell in part.cells]
        return Cells(
            np.float64(part.n),
            self.population,
            part.lams,
            part.radii,
            *part.indices,
            oracle=Bracket(part.oracle_lower[:, None], part.oracle[:, None]),
            comparator_losses=np.array(losses),
            epsilon=part.epsilon.reshape(len(losses), -1),
            deviation_top=np.float64(tally.deviation_top(len(self.population), part.n)),
        )

    def sampler(self, method: str, n: int, S: float, seed: int) -> Sampler:
        if method == "exact":
            return exhaustive(self.population, n)
        if method == "monte_carlo":
            return multinomial(self.population, n, seed)
        losses = proposal.dominant_losses(
            self.population, lambda w: np.dstack(self._minimize_each(-w, 0, S).losses)
        )
        return proposal.tilted(self.population, n, seed, losses, self.problem.loss.corners)
