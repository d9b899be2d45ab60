"""The inequality on one sample."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oracle_sim import checks, theorem
from oracle_sim.backend.engine import Engine
from oracle_sim.checks import ON_SPHERE, ROUNDING, Floats
from oracle_sim.errors import InputError
from oracle_sim.problem import Problem
from oracle_sim.problem.distribution import per_pair
from oracle_sim.problem.kernels import Delta
from oracle_sim.results.plan import deviation_radius
from oracle_sim.simulation import request
from oracle_sim.simulation.preparation import Workbench
from oracle_sim.solvers import selection
from oracle_sim.solvers.protocol import Optimum


@dataclass(frozen=True, eq=False)
class Witness:
    """A score at the support points. If not `attained`, the limit of scores with these losses."""

    score: Floats
    predictions: NDArray[np.int64]
    losses: Floats  # (m, 2)
    norm2: float
    attained: bool


@dataclass(frozen=True, eq=False)
class Analysis:
    """Values are those of the witnesses; `gap` is how far any of them may be from its optimum.

    `comparator` is the user's, or else the oracle's. `bound` is its objective plus twice `epsilon`, which
    is the user's, or else the deviation.
    """

    problem: Problem
    counts: NDArray[np.int64]
    lam: float
    R: float
    S: float
    solver: str
    fit: Witness
    best: Witness  # reaches the oracle
    supremum: Witness  # reaches the deviation
    empirical_objective: float
    population_objective: float
    oracle: float
    deviation: float
    deviation_at_R: float
    slack: float
    slack_fit: float
    slack_minimizer: float
    slack_comparator: float
    pitfall: bool
    violation: bool
    gap: float
    comparator: Witness
    comparator_objective: float
    comparator_in_ball: bool
    epsilon: float
    covered: bool
    bound: float

    @property
    def score(self) -> Floats:
        return self.fit.score

    @property
    def predictions(self) -> NDArray[np.int64]:
        return self.fit.predictions

    @property
    def attained(self) -> bool:
        return self.fit.attained


def _witness(optimum: Optimum) -> Witness:
    predictions, losses = np.where(optimum.negative, -1, 1), np.column_stack(optimum.losses)
    return Witness(
        np.asarray(optimum.score) + 0.0, predictions, losses, float(optimum.norm2), bool(optimum.attained)
    )


def _own_comparator(problem: Problem, values: ArrayLike) -> Witness:
    score, m = checks.array("comparator", np.atleast_1d(values)), problem.distribution.m
    if score.shape != (m,):
        raise InputError(f"comparator has shape {score.shape}. Give its score at each of the {m} points.")
    theta = score
    if not isinstance(problem.kernel, Delta):
        checks.whole("the number of points for a comparator's norm", m, 1, 4000)
        features = problem.features
        theta = np.linalg.lstsq(features, score)[0]
        if np.abs(features @ theta - score).max() > 1e-8 * np.abs(score).max():
            raise InputError(
                f"comparator={score.tolist()!s:.60} is no score of {problem.kernel}. Give one in the range "
                "of K."
            )
    return Witness(score, np.where(score < 0, -1, 1), problem.loss(score), float(theta @ theta), True)


def analyze(
    problem: Problem,
    counts: ArrayLike,
    lam: float,
    R: float,
    *,
    comparator: ArrayLike | None = None,
    epsilon: float | None = None,
    solver: str = "auto",
    node_budget: int = request.NODE_BUDGET,
    device: str = "auto",
) -> Analysis:
    """Fit, oracle, deviation and slack for the sample with `counts` (m, 2), columns y = -1 and y = +1.

    `comparator` gives a score at each point, and is scored even if it lies outside the R-ball.
    """
    request.check_problem(problem)
    table, P = per_pair("counts", counts, problem.distribution.m), problem.distribution.probabilities
    if (table % 1).any():
        raise InputError(
            f"counts has {table[table % 1 > 0][0]:g}, which is not whole. Give numbers of observations."
        )
    Pn = table / checks.whole("the sum of counts", table.sum(), 1, request.MAX_N)
    lam, R, choice = request.penalty(lam), request.radius(R), selection.choose(problem, solver)
    own = None if comparator is None else _own_comparator(problem, comparator)
    epsilon = None if epsilon is None else checks.within("epsilon", epsilon, 0, 1e30)
    S = float(deviation_radius(lam, R))
    bench = Workbench(
        problem, choice.name, S, checks.whole("node_budget", node_budget, 1, 10**12), Engine(device)
    )

    def supremum(radius: float) -> tuple[Optimum, float]:
        """The better side, and a proved upper value."""
        sides = [bench.minimize(sign * (P - Pn), 0, radius) for sign in (-1, 1)]
        return min(sides, key=lambda side: float(side.upper)), max(-float(side.lower) for side in sides)

    def objective(weights: Floats, witness: Witness) -> float:
        return float((weights * witness.losses).sum() + lam * witness.norm2)

    fit, oracle = bench.minimize(Pn, lam, lam**-0.5), bench.oracle(lam, R)
    (at_S, above_S), (at_R, above_R) = supremum(S), supremum(R)
    deviation, deviation_at_R = abs(float(at_S.upper)), abs(float(at_R.upper))
    Jn, J, value = float(fit.upper), objective(P, _witness(fit)), float(oracle.upper)
    eta = float(fit.upper - fit.lower)
    g, epsilon = own or _witness(oracle), deviation if epsilon is None else epsilon
    return Analysis(
        problem=problem,
        counts=table.astype(np.int64),
        lam=lam,
        R=R,
        S=S,
        solver=choice.name,
        fit=_witness(fit),
        best=_witness(oracle),
        supremum=_witness(at_S),
        empirical_objective=Jn,
        population_objective=J,
        oracle=value,
        deviation=deviation,
        deviation_at_R=deviation_at_R,
        slack=theorem.slack(value, deviation, J),
        **theorem.split(value, deviation, J, Jn, objective(Pn, _witness(oracle))),
        pitfall=bool(theorem.fails(value, above_R, J)),
        violation=bool(theorem.fails(value + eta, above_S, J)),
        gap=float(max(0, eta, value - float(oracle.lower), above_S - deviation, above_R - deviation_at_R)),
        comparator=g,
        comparator_objective=objective(P, g),
        comparator_in_ball=g.norm2 <= R**2 * (1 + ON_SPHERE + ROUNDING),
        epsilon=epsilon,
        covered=bool(above_S <= epsilon + ROUNDING),
        bound=objective(P, g) + 2 * epsilon,
    )
