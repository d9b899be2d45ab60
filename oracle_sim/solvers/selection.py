"""Which solver serves a problem, why, and at what cost.

The choice looks at the problem alone, never at the grid or the machine: solvers break ties in different
ways, and a cell's numbers must not depend on its neighbours.
"""

import math
from dataclasses import dataclass

import numpy as np

from oracle_sim.errors import InputError
from oracle_sim.problem import Problem
from oracle_sim.problem.kernels import Delta
from oracle_sim.problem.losses import Margin, PiecewiseLinear, Ramp, ZeroOne
from oracle_sim.solvers.branch_and_bound import BranchAndBound
from oracle_sim.solvers.catalogue import MAX_PATTERNS, Catalogue
from oracle_sim.solvers.diagonal import BestPoints, FreeSigns, WaterFilling
from oracle_sim.solvers.patterns import TooManyPatterns
from oracle_sim.solvers.protocol import Solver

SOLVERS = ("diagonal", "catalogue", "branch_and_bound")
MAX_SEARCH_POINTS = 48
MAX_CATALOGUE_POINTS = 500
# Listing takes about one small quadratic program for each pattern of each prefix of the points.
_MAX_PROGRAMS = 1_000_000


@dataclass(frozen=True)
class Choice:
    """`seconds` and `bytes` are rough costs of one optimization of one replicate, on one CPU core."""

    name: str
    reason: str
    seconds: float
    bytes: float


def _most_patterns(problem: Problem, m: int) -> int:
    """The patterns that m points in general position have, at any norm: cells of a hyperplane arrangement."""
    if isinstance(problem.loss, ZeroOne):
        return 1 + 2 * sum(math.comb(m - 1, i) for i in range(problem.rank))
    return sum(math.comb(m, i) * 2**i for i in range(problem.rank + 1))


def _diagonal(problem: Problem) -> Choice | str:
    m, loss = problem.distribution.m, problem.loss
    if isinstance(loss, ZeroOne):
        cheap_rank = problem.kernel.strictly_positive or m <= MAX_CATALOGUE_POINTS
        if not cheap_rank or problem.rank < m:
            return "a closed form under zero-one loss needs a Gram matrix of full rank"
        reason = "the Gram matrix has full rank, so every pattern of signs is achievable"
    elif isinstance(loss, Margin | Ramp) and (
        isinstance(problem.kernel, Delta) or (m == 1 and problem.kappa)
    ):
        reason = "the Gram matrix is diagonal, so the problem separates by point"
    else:
        return "a closed form needs the delta kernel or one point, and margin or ramp loss"
    return Choice("diagonal", reason, 2e-8 + 2e-9 * m, 32 * m)


def _catalogue(problem: Problem, insist: bool) -> Choice | str:
    m = problem.distribution.m
    if isinstance(problem.loss, PiecewiseLinear):
        return "the catalogue serves zero-one and margin loss only"
    if m > MAX_CATALOGUE_POINTS:
        return f"the catalogue takes at most {MAX_CATALOGUE_POINTS} points"
    fits, programs = 0, 0
    while fits < m:
        programs += (count := _most_patterns(problem, fits + 1))
        if count > MAX_PATTERNS or programs > _MAX_PROGRAMS:
            break
        fits += 1
    if fits < m and not insist:
        return f"at rank {problem.rank} the catalogue takes at most {fits} points"
    count = min(_most_patterns(problem, m), MAX_PATTERNS)
    return Choice(
        "catalogue", f"at most {count:,} loss vectors are achievable", 1e-10 * count * (m + 8), 600 + 48 * m
    )


def _branch_and_bound(problem: Problem) -> Choice | str:
    m = problem.distribution.m
    if isinstance(problem.loss, ZeroOne):
        return "branch-and-bound does not serve zero-one loss"
    if m > MAX_SEARCH_POINTS:
        return f"branch-and-bound takes at most {MAX_SEARCH_POINTS} points"
    # Fitted to the Gaussian kernel on points in the plane: the search doubles with every 3.3 points,
    # and is a few times longer where the matrix is nearly singular.
    steps = 7 * 2 ** (0.3 * min(m, 4 * problem.rank + 4))
    spectrum = np.linalg.eigvalsh(problem.kernel.gram(problem.distribution.points))
    steps *= 4 if problem.kernel.strictly_positive and spectrum[0] < 1e-8 * spectrum[-1] else 1
    return Choice(
        "branch_and_bound",
        "no closed form or small catalogue exists",
        steps * 1e-8 * (m + 1) * (m / 4 + 9),
        64 * m + m**2,
    )


def choose(problem: Problem, requested: str = "auto") -> Choice:
    """The first solver that applies, or the one requested. Nothing large is allocated."""
    if requested not in ("auto", *SOLVERS):
        raise InputError(f"solver={requested!r} is unknown. Choose auto, {', '.join(SOLVERS)}.")
    options = {
        "diagonal": lambda: _diagonal(problem),
        "catalogue": lambda: _catalogue(problem, insist=requested == "catalogue"),
        "branch_and_bound": lambda: _branch_and_bound(problem),
    }
    if requested != "auto":
        choice = options[requested]()
        if isinstance(choice, str):
            raise InputError(f"solver={requested} does not apply: {choice}. Use solver=auto.")
        return Choice(choice.name, "it was asked for", choice.seconds, choice.bytes)
    limits = []
    for option in options.values():
        choice = option()
        if isinstance(choice, Choice):
            return choice
        limits += [choice] * ("at most" in choice)
    raise InputError(
        f"{problem.distribution.m:,} points are too many for {problem.kernel} under {problem.loss.name} "
        f"loss: {', and '.join(limits)}. Use fewer points (such as distribution.m=12), or the delta kernel."
    )


def prepare(problem: Problem, name: str, radius: float, node_budget: int) -> Solver:
    """The chosen solver, ready for balls up to `radius`."""
    m, loss = problem.distribution.m, problem.loss
    if name == "branch_and_bound":
        return BranchAndBound.prepare(problem, node_budget)
    if name == "catalogue":
        try:
            return Catalogue.prepare(problem, radius)
        except TooManyPatterns:
            raise InputError(
                f"the ball of radius {radius:.4g} has more than {MAX_PATTERNS:,} patterns, the catalogue's "
                "limit. Use solver=auto, a smaller R or a larger lam."
            ) from None
    if isinstance(loss, Margin | Ramp):
        closed_form = WaterFilling if isinstance(loss, Ramp) else BestPoints
        return closed_form(loss.margin, (loss.margin / problem.kappa) ** 2, m)
    return FreeSigns(m)
