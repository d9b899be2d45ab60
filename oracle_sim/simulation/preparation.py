"""Turns a problem into the arguments of the compiled programs: a solver, oracles, cells and a sampler."""

from functools import cache, cached_property

import jax
import numpy as np
from jax import Array
from jaxtyping import Float

from oracle_sim.backend import bits
from oracle_sim.backend.engine import Engine
from oracle_sim.checks import Floats
from oracle_sim.problem import Problem
from oracle_sim.results.plan import Address, Cell, Part
from oracle_sim.sampling.protocol import Draws, Method, Sampler, Target
from oracle_sim.simulation.records import Cells
from oracle_sim.solvers.protocol import Bracket, Limits, Optimum, Solver
from oracle_sim.statistics import tally


def minimize(solver: Solver, weights: Float[Array, "B m 2"], lam: Array, radius: Array) -> Optimum:
    """For one lam and radius. The result's fields start with B."""
    optimum = solver.minimize(weights.transpose(1, 2, 0), lam[None], radius[None])
    return jax.tree.map(lambda x: x[0].T, optimum)


def draw(sampler: Sampler, index: Array) -> Draws:
    return sampler.draw(index)


class Preparation:
    """Prepares each thing when it is first needed, so that reopening a finished run costs nothing."""

    def __init__(
        self, problem: Problem, kind: type[Solver], limits: Limits, engine: Engine, seed: int = 0
    ) -> None:
        self.problem, self.kind, self.limits, self.engine = problem, kind, limits, engine
        self.seed = seed
        self.population = problem.distribution.probabilities
        self.oracle = cache(lambda lam, R: self.minimize(self.population, lam, R))
        self._larger = cache(
            lambda radius: Preparation(problem, kind, limits._replace(radius=radius), engine, seed)
        )

    def up_to(self, radius: float) -> "Preparation":
        """One that is ready for balls of this radius."""
        return self if radius <= self.limits.radius * (1 + 1e-11) else self._larger(radius)

    @cached_property
    def solver(self) -> Solver:
        return self.kind.prepare(self.problem, self.limits)

    @cached_property
    def on_device(self) -> Solver:
        return self.engine.put(self.solver)

    def minimize_each(self, weights: Floats, lam: float, radius: float) -> Optimum:
        return self.engine.call(minimize, self.on_device, weights, np.float64(lam), np.float64(radius))

    def minimize(self, weights: Floats, lam: float, radius: float) -> Optimum:
        """For one array of weights (m, 2)."""
        return jax.tree.map(lambda x: x[0], self.minimize_each(weights[None], lam, radius))

    def part(self, address: Address, n: int, cells: list[Cell], outcomes: int | None = None) -> Part:
        """With no thresholds."""
        lam, R = np.array([cell[:2] for cell in cells], float).T
        oracles = [self.oracle(cell.lam, cell.R) for cell in cells]
        upper, lower = np.array([(oracle.upper, oracle.lower) for oracle in oracles]).T
        none = np.zeros((len(cells), 0))
        return Part(address, n, lam, R, upper, lower, none, none, np.ones(len(cells)), outcomes)

    def cells(self, part: Part) -> Cells:
        losses = [np.column_stack(self.oracle(*at).losses) for at in zip(part.lam, part.R, strict=True)]
        return Cells(
            np.float64(part.n),
            self.population,
            part.lams,
            part.radii,
            *part.indices,
            balls=np.unique(part.indices[1]),
            oracle=Bracket(part.oracle_lower, part.oracle),
            oracle_losses=np.array(losses),
            epsilon=part.epsilon,
            deviation_top=np.float64(tally.deviation_top(self.problem.m, part.n)),
            key=bits.root_key(self.seed, part.n),
        )

    def sampler(self, method: Method, part: Part, engine: Engine, largest_n: int) -> Sampler:
        """For `engine` to draw from, in a run that goes up to `largest_n`."""
        S = part.S[0]

        def extreme(weights: Floats) -> Floats:
            return np.dstack(self.minimize_each(-weights, 0, S).losses)

        target = Target(S, part.aims, extreme, largest_n if engine.tuning.fused else part.n)
        with engine.scope():  # its tables are laid out for the form that will read them
            return method.sampler(self.problem, part.n, self.seed, target)
