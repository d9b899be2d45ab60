"""The inequality on one sample."""

from dataclasses import dataclass

import jax
import numpy as np
from jax import Array
from numpy.typing import ArrayLike, NDArray

from oracle_sim import checks, estimators, theorem
from oracle_sim.backend import bits
from oracle_sim.backend.engine import Engine
from oracle_sim.checks import Floats
from oracle_sim.errors import InputError
from oracle_sim.estimators import Estimator, Fits, Fitter, Samples
from oracle_sim.problem import Problem, check_problem
from oracle_sim.problem.distribution import per_pair
from oracle_sim.simulation import settings, unsolved
from oracle_sim.simulation.preparation import Preparation
from oracle_sim.simulation.settings import Settings
from oracle_sim.solvers.protocol import Limits, Optimum, Solver

# What an Analysis copies from the theorem's record.
_NUMBERS = (
    *("empirical_objective", "population_objective", "risk", "error"),
    *("oracle", "deviation", "deviation_upper"),
    *("deviation_at_R", "slack", "slack_fit", "slack_minimizer", "slack_comparator"),
    *("optimization_error", "duality_gap"),
)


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
    estimator: str
    exact: bool  # whether the estimator minimizes Jn
    fit: Witness
    best: Witness  # reaches the oracle
    supremum: Witness  # reaches the deviation
    empirical_objective: float
    population_objective: float
    risk: float
    error: float
    optimization_error: float
    duality_gap: float  # NaN unless the estimator has one
    chosen_lam: float  # NaN unless it chooses
    oracle: float
    deviation: float
    deviation_upper: float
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
    if not (problem.separable and problem.kappa == 1):
        checks.whole("the number of points for a comparator's norm", m, 1, 4000)
        features = problem.features
        theta = np.linalg.lstsq(features, score)[0]
        if np.abs(features @ theta - score).max() > 1e-8 * np.abs(score).max():
            raise InputError(
                f"comparator={score.tolist()!s:.60} is no score of {problem.kernel}. Give one in the range "
                "of K."
            )
    return Witness(score, np.where(score < 0, -1, 1), problem.loss(score), float(theta @ theta), True)


def _only(given: dict[str, Estimator]) -> Estimator:
    if len(given) != 1:
        raise InputError(f"estimator has {len(given)} values, and one sample is explained for one. Give one.")
    return next(iter(given.values()))


def fit_one(fitter: Fitter, solver: Solver, samples: Samples, lam: Array) -> Fits:
    """For a batch of one sample."""
    return jax.tree.map(lambda x: x[0, ..., 0], fitter.fit(solver, samples, lam[None]))


def analyze(
    problem: Problem,
    counts: ArrayLike,
    lam: float,
    R: float,
    *,
    comparator: ArrayLike | None = None,
    epsilon: float | None = None,
    estimator: settings.Estimators = Settings.estimator,
    supremum: bool = Settings.supremum,
    solver: str | type[Solver] = Settings.solver,
    node_budget: int = Settings.node_budget,
    effort: float = Settings.effort,
    seed: int = Settings.seed,
    replicate: int = 0,
    device: str = Settings.device,
    tuning: str = Settings.tuning,
) -> Analysis:
    """Fit, oracle, deviation and slack for the sample with `counts` (m, 2), columns y = -1 and y = +1.

    `comparator` gives a score at each point, and is scored even if it lies outside the R-ball. `seed` and
    `replicate` fix an estimator's folds. Without `supremum`, the deviation and all that needs it are NaN.
    """
    check_problem(problem)
    table, P = per_pair("counts", counts, problem.distribution.m), problem.distribution.probabilities
    if (table % 1).any():
        raise InputError(
            f"counts has {table[table % 1 > 0][0]:g}, which is not whole. Give numbers of observations."
        )
    Pn = table / checks.whole("the sum of counts", table.sum(), 1, settings.MAX_N)
    lam, R, supremum = settings.penalty(lam), settings.radius(R), settings.supremum(supremum)
    fitted_by = _only(settings.labelled_estimators(estimator))
    choice = unsolved.choose(problem, solver, supremum or fitted_by.needs_solver)
    own = None if comparator is None else _own_comparator(problem, comparator)
    epsilon = None if epsilon is None else checks.within("epsilon", epsilon, 0, 1e30)
    S = float(theorem.deviation_radius(lam, R))
    fitter, engine = fitted_by.prepare(problem), Engine(device, tuning, brief=True)
    prepared = Preparation(
        problem,
        choice.solver,
        Limits(
            max(S, estimators.reach([fitted_by])), settings.node_budget(node_budget), settings.effort(effort)
        ),
        engine,
    )

    skipped = unsolved.unknown(problem.m)

    def deviation(radius: float) -> tuple[Optimum, np.float64]:
        """The better side, and a proved upper value."""
        sides = [prepared.minimize(sign * (P - Pn), 0, radius) if supremum else skipped for sign in (-1, 1)]
        return min(sides, key=lambda side: float(side.upper)), np.max([-side.lower for side in sides])

    def objective(weights: Floats, witness: Witness) -> np.float64:
        return (weights * witness.losses).sum() + lam * witness.norm2

    # By the oracle's program, which saves a compilation.
    least = prepared.minimize(Pn, lam, lam**-0.5) if supremum or fitter.exact else skipped
    fit, duality_gap, chosen = Fits(least)
    if not fitter.exact:
        index = np.array([checks.whole("replicate", replicate, 0, 2**62)])
        stream = bits.Stream(bits.root_key(settings.seed(seed), int(table.sum())), index, 0)
        sample = Samples(*(x[..., None] for x in (table.astype(np.int32), Pn, P - Pn)), stream)  # type: ignore[arg-type,call-arg]
        fit, duality_gap, chosen = engine.call(fit_one, fitter, prepared.solver, sample, np.float64(lam))
        if not np.isfinite(fit.upper):
            raise InputError(
                f"the estimator {fitted_by.name} gives NaN or infinite scores on this sample. Guard it "
                "with jax.numpy.where."
            )
    oracle, (at_S, above_S), (at_R, above_R) = prepared.oracle(lam, R), deviation(S), deviation(R)
    f, g = _witness(fit), _witness(oracle)
    record = theorem.Replicate(
        n=table.sum(),
        lam=lam,
        R=R,
        S=S,
        probabilities=P,
        counts=table,
        score=f.score,
        predictions=f.predictions,
        norm2=f.norm2,
        attained=f.attained,
        risk=(P * f.losses).sum(),
        empirical_objective=fit.upper,
        population_objective=objective(P, f),
        error=np.where(fit.negative, P[:, 1], P[:, 0]).sum(),
        optimization_error=np.maximum(fit.upper - least.upper, 0),
        shortfall=least.upper - least.lower,
        duality_gap=np.nan if duality_gap is None else duality_gap,
        exact=fitter.exact,
        oracle=oracle.upper,
        oracle_lower=oracle.lower,
        empirical_oracle=objective(Pn, g),
        deviation=abs(at_S.upper),
        deviation_upper=above_S + 0.0,
        deviation_at_R=abs(at_R.upper),
        deviation_at_R_upper=above_R,
    )
    compared, epsilon = own or g, float(record.deviation) if epsilon is None else epsilon
    return Analysis(
        problem=problem,
        counts=table.astype(np.int64),
        lam=lam,
        R=R,
        S=S,
        solver=choice.name,
        estimator=estimators.label(fitted_by),
        exact=fitter.exact,
        fit=f,
        best=g,
        supremum=_witness(at_S),
        **{name: float(getattr(record, name)) for name in _NUMBERS},
        pitfall=bool(record.pitfall),
        violation=supremum and bool(record.violation),
        chosen_lam=np.nan if chosen is None else fitted_by.candidates[int(chosen)],
        gap=float(max(0, *record.widths)),
        comparator=compared,
        comparator_objective=float(objective(P, compared)),
        comparator_in_ball=bool(theorem.in_ball(compared.norm2, R)),
        epsilon=epsilon,
        covered=supremum and not theorem.Threshold(record, epsilon).failure,
        bound=float(objective(P, compared)) + 2 * epsilon,
    )
