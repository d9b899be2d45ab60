"""The fit and the deviation as mixed-integer quadratically constrained programs, solved by SCIP."""

from itertools import pairwise
from typing import Any

import numpy as np
from pyscipopt import SCIP_PARAMSETTING, Model, quicksum

import oracle_sim as osim
from oracle_sim.checks import Floats

_OPEN = 1e-6  # the margin loss's middle state stops this short of the margin


def _ramp_term(model: Model, score: Any, reach: float, weights: Floats, loss: Any) -> Any:
    """The incremental formulation: a piece may start to fill only when the one before is full."""
    knots = np.array([-reach, *(knot for knot in loss.pieces.score_knots if abs(knot) < reach), reach])
    values = loss(knots) @ weights
    filled = [model.addVar(ub=1) for _ in knots[1:]]
    for before, after in pairwise(filled):
        full = model.addVar(vtype="B")
        model.addCons(after <= full)
        model.addCons(full <= before)
    model.addCons(
        score == knots[0] + quicksum(x * step for x, step in zip(filled, np.diff(knots), strict=True))
    )
    return values[0] + quicksum(x * step for x, step in zip(filled, np.diff(values), strict=True))


def _margin_term(model: Model, score: Any, reach: float, weights: Floats, loss: Any) -> Any:
    below, above = model.addVar(vtype="B"), model.addVar(vtype="B")
    middle, inner = 1 - below - above, loss.margin - _OPEN
    model.addCons(below + above <= 1)
    model.addCons(score >= -reach * below - inner * middle + loss.margin * above)
    model.addCons(score <= -loss.margin * below + inner * middle + reach * above)
    return weights[0] * (1 - below) + weights[1] * (1 - above)


def _model(problem: osim.Problem, weights: Floats, lam: float, radius: float, heuristics: bool) -> Model:
    model = Model()
    model.hideOutput()
    if not heuristics:
        model.setHeuristics(SCIP_PARAMSETTING.OFF)
    features = problem.kernel.features(problem.distribution.points)
    theta = [model.addVar(lb=-radius, ub=radius) for _ in features.T]
    norm2 = model.addVar(ub=radius**2)
    model.addCons(quicksum(x * x for x in theta) <= norm2)
    term = _margin_term if problem.loss.jumps else _ramp_term
    terms = []
    for row, own in zip(features, weights, strict=True):
        score = quicksum(a * x for a, x in zip(row, theta, strict=True))
        terms.append(term(model, score, radius * float(np.linalg.norm(row)), own, problem.loss))
    model.setObjective(quicksum(terms) + lam * norm2)
    return model


def deviation_bracket(
    problem: osim.Problem, counts: np.ndarray, S: float, seconds: float
) -> tuple[float, float]:
    """What SCIP has found, and has proved, after so many seconds over the two signs."""
    discrepancy, ends = problem.distribution.probabilities - counts / counts.sum(), []
    for sign in (1, -1):
        model = _model(problem, sign * discrepancy, 0, S, True)
        model.setParam("limits/time", seconds / 2)
        model.optimize()
        ends.append((-model.getPrimalbound(), -model.getDualbound()))
    return max(0, *(found for found, _ in ends)), max(proved for _, proved in ends)


def minimize(problem: osim.Problem, weights: Floats, lam: float, radius: float, heuristics: bool) -> float:
    model = _model(problem, weights, lam, radius, heuristics)
    model.optimize()
    if model.getStatus() != "optimal":
        raise RuntimeError(f"SCIP ended as {model.getStatus()}")
    return model.getObjVal()


def solve(problem: osim.Problem, counts: np.ndarray, lam: float, heuristics: bool) -> tuple[float, float]:
    """The empirical objective, and the deviation over the ball of radius lam^-1/2."""
    Pn, S = counts / counts.sum(), lam**-0.5
    discrepancy = problem.distribution.probabilities - Pn
    sides = [-minimize(problem, sign * discrepancy, 0, S, heuristics) for sign in (1, -1)]
    return minimize(problem, Pn, lam, S, heuristics), max(sides)
