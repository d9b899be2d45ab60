"""Smooth losses on a few points: the lines that stand in for them, and the search's gap."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from optima import (
    BALLS,
    KERNELS,
    SMOOTH,
    assert_alike_in_any_batch,
    assert_witnesses,
    on_a_polar_grid,
    optima,
    random_weights,
)
from scipy import optimize

import oracle_sim as osim
from oracle_sim import Problem, families, kernels, losses
from oracle_sim.backend.scope import scope
from oracle_sim.solvers import BranchAndBound, Refinement
from oracle_sim.solvers.knapsack.arcs import arcs_of
from oracle_sim.solvers.ladder import LEVELS, ladder_of
from oracle_sim.solvers.sandwich import STEPS

RAMP = losses.Function(lambda u: jnp.clip(1 - u, 0, 1), lipschitz=1)
# It is narrower than a step of the finest knots, and lies within one.
SPIKE = losses.Function(lambda u: 0.5 + jnp.maximum(1e-3 - jnp.abs(u - 50.004), 0), lipschitz=1)


@pytest.mark.parametrize("loss", [*SMOOTH, SPIKE], ids=["sigmoid", "square", "cosine", "spike"])
def test_the_lines_and_the_arcs_lie_on_their_sides_of_the_loss(loss):
    rng = np.random.default_rng(0)
    t = np.concatenate([[0, 50.004], rng.uniform(0, 5, 20_000), 10 ** rng.uniform(-6, 8, 20_000)])
    arcs = arcs_of(loss)
    arc = np.searchsorted(arcs.starts, t, "right") - 1
    powers = (t - arcs.starts[arc])[:, None] ** np.arange(3)
    below, above = np.einsum("tk,tksy->sty", powers, arcs.coefficients[arc])
    assert (below <= loss(t)).all()
    assert (above >= loss(t)).all()

    v = np.append(-t, t)
    with scope():
        ladder, values = jax.tree.map(jnp.asarray, ladder_of(loss.smooth)), loss(v)
        every = jnp.arange(STEPS + 1)
        for level, weights in enumerate(rng.normal(size=(3 * LEVELS, 2))):
            kept = slice(None, None, 2 ** (level % LEVELS))
            lines = np.asarray(ladder.below(*weights, every, level % LEVELS))[kept]
            assert (np.interp(v, np.asarray(ladder.knots)[kept], lines) <= values @ weights).all()


def test_ramp_loss_as_a_function_brackets_the_exact_value():
    """7 kernels x 6 balls x 48 weights. The search knows nothing of the loss's kinks."""
    for seed, kernel in enumerate(KERNELS):
        problem, weights = Problem(families.plane(4, seed), kernel, RAMP), random_weights(4, 48, seed)
        weights /= np.abs(weights).sum(axis=(1, 2), keepdims=True)
        exact = optima(Problem(problem.distribution, kernel, losses.Ramp()), BranchAndBound, weights)
        found, short = optima(problem, Refinement, weights), optima(problem, Refinement, weights, nodes=2)
        assert_witnesses(problem, found, weights)
        for ours, cut, truth in zip(found, short, exact, strict=True):
            assert (np.maximum(ours.lower, cut.lower) <= truth.upper + 1e-12).all(), kernel
            assert (np.minimum(ours.upper, cut.upper) >= truth.lower - 1e-12).all(), kernel
            assert (ours.upper - ours.lower < 1e-4).all(), kernel


@pytest.mark.slow
def test_a_loss_with_many_local_optima():
    problem, weights = Problem(families.plane(4), kernels.Linear(), SMOOTH[-1]), random_weights(4, 16, 0)
    found = optima(problem, Refinement, weights, nodes=20_000)
    assert_witnesses(problem, found, weights)
    bests = on_a_polar_grid(problem.loss, problem.distribution.points, weights)
    for ours, best, (_, radius) in zip(found, bests, BALLS, strict=True):
        assert (ours.lower <= best).all()
        assert radius > 10 or (ours.upper - ours.lower < 1e-4).all()


def by_scipy(problem, weights, lam, radius, start):
    """A local minimum's value."""

    def objective(u):
        return (weights * problem.loss(radius * problem.features @ u)).sum() + lam * radius**2 * u @ u

    ball = {"type": "ineq", "fun": lambda u: 1 - u @ u}
    u = optimize.minimize(objective, start / radius, constraints=ball, tol=1e-10).x
    return objective(u / max(1, np.linalg.norm(u)))


@pytest.mark.slow
def test_scipy_beats_no_bound_on_eight_points():
    problem = Problem(families.plane(8), kernels.Gaussian(), losses.ClippedSquare())
    weights, starts = random_weights(8, 6, 0), np.random.default_rng(0).normal(size=(2, 8)) / 3
    for ours, ball in zip(optima(problem, Refinement, weights), BALLS, strict=True):
        assert (ours.upper - ours.lower < 1e-4).all()
        assert (ours.lower <= [min(by_scipy(problem, w, *ball, x) for x in starts) for w in weights]).all()


@pytest.mark.slow
def test_a_run_has_narrow_gaps():
    problem = Problem(families.plane(4), kernels.Gaussian(), losses.Sigmoid())
    grid = {"n": 100, "lam": [1e-4, 0.1], "R": [0, 4], "replicates": 40}
    result = osim.simulate(problem, **grid)
    assert (result.plan.solver, result.summary.violations.sum()) == ("refinement", 0)
    assert result.summary.max_gap.max() < 1e-4


def test_a_replicate_does_not_depend_on_its_batch():
    problem = Problem(families.plane(4), kernels.Gaussian(), RAMP)
    assert_alike_in_any_batch(problem, Refinement, random_weights(4, 48, 0))
