"""Brackets hold the exact optimum, under every kernel and loss."""

import jax.numpy as jnp
import numpy as np
import pytest
from optima import BALLS, KERNELS, SMOOTH, assert_witnesses, on_a_polar_grid, optima, random_weights
from scipy import optimize
from support import assert_same, slow

import oracle_sim as osim
from oracle_sim import Problem, families, kernels, losses
from oracle_sim.simulation import request
from oracle_sim.simulation.settings import Settings
from oracle_sim.solvers import Bracketing, selection


@pytest.mark.parametrize(
    ("loss", "effort"),
    [
        (losses.Ramp(), 1),
        (losses.PiecewiseLinear([-0.7, 0, 0.7], [0.4, 1, 0.1]), 2),
        (losses.Margin(), 1),
        (losses.ZeroOne(), 1),
    ],
    ids=str,
)
@pytest.mark.slow
def test_the_bracket_holds_the_exact_value(loss, effort):
    """Each case is 7 kernels x 6 balls x 48 weights: 2,016 problems."""
    shortfalls = []
    for seed, kernel in enumerate(KERNELS):
        problem, weights = Problem(families.plane(4, seed), kernel, loss), random_weights(4, 48, seed)
        found, exact = (
            optima(problem, Bracketing, weights, effort),
            optima(problem, selection.choose(problem).solver, weights),
        )
        assert_witnesses(problem, found, weights)
        for ours, truth in zip(found, exact, strict=True):
            assert (ours.lower <= truth.upper + 1e-12).all(), kernel
            assert (ours.upper >= truth.lower - 1e-9).all(), kernel
            shortfalls.append(ours.upper - truth.upper)
    assert np.median(shortfalls) < 1e-3


@pytest.mark.parametrize("loss", [*map(slow, SMOOTH[:-1]), SMOOTH[-1]], ids=lambda x: x.name)
def test_the_bracket_holds_a_smooth_losss_optimum(loss):
    """In two dimensions, against a fine polar grid."""
    problem, weights = Problem(families.plane(4), kernels.Linear(), loss), random_weights(4, 48, 0)
    found = optima(problem, Bracketing, weights)
    assert_witnesses(problem, found, weights)
    bests = on_a_polar_grid(loss, problem.distribution.points, weights)
    for ours, best, (_, radius) in zip(found, bests, BALLS, strict=True):
        assert (ours.lower <= best).all()
        assert radius > 10 or np.median(ours.upper - best) < 1e-3


@pytest.mark.parametrize("solver", ["auto", "bracketing"])
def test_the_sigmoids_oracle(solver):
    problem = Problem(families.example3(), kernels.Delta(), losses.Sigmoid())
    P = problem.distribution.probabilities
    truth = optimize.minimize(lambda v: (P * problem.loss(v)).sum() + 0.02 * v @ v, np.zeros(3), tol=1e-12)
    one = osim.analyze(problem, [[5, 45], [15, 15], [16, 4]], 0.02, 4, solver=solver)
    assert one.oracle - one.gap <= truth.fun <= one.oracle <= truth.fun + 1e-5


@pytest.mark.parametrize(
    ("function", "lipschitz", "message"),
    [
        (lambda u: jnp.maximum(1 - u, 0), 1, r"outside \[0, 1\]"),
        (lambda u: (1 - jnp.tanh(u)) / 2, 0.4, "steeper than lipschitz=0.4"),
        (lambda u: 1.0 * (u < 1), 100, "steeper"),
        (lambda u: jnp.stack([u, u]), 1, "Return one number"),
    ],
)
def test_a_loss_function_is_checked(function, lipschitz, message):
    with pytest.raises(ValueError, match=message):
        Problem(families.example3(), kernels.Delta(), losses.Function(function, lipschitz))


LARGE = Problem(families.plane(50), kernels.Gaussian(), losses.Ramp())
CELL = {"n": 200, "lam": 0.1, "R": 2, "replicates": 24, "bounds": [0.12]}


@pytest.mark.slow
def test_a_run_past_exact_reach_shows_its_bands_and_does_not_depend_on_batches(tmp_path):
    result = osim.simulate(LARGE, **CELL, out=tmp_path, figures=False)
    row, bound = result.summary.iloc[0], result.coverage.iloc[0]
    assert (result.plan.solver, row.violations) == ("bracketing", 0)
    assert row.deviation_mean < row.deviation_upper_mean < 1.5 * row.deviation_mean < row.deviation_high * 1.5
    assert 0 < bound.undecided <= bound.failure * 24
    assert all(
        " to " in osim.report.tables.summary(result).columns[x][0] for x in ("oracle", "deviation", "slack")
    )
    assert_same(osim.simulate(LARGE, **CELL, batch_size=5), result)
    assert osim.analyze_replicate(osim.load(tmp_path)).slack == pytest.approx(row.slack_min, abs=1e-12)
    with pytest.raises(ValueError, match=r"effort is 1.0 there and 2.0 here"):
        osim.simulate(LARGE, **CELL, effort=2, out=tmp_path)


@pytest.mark.parametrize("lam", [1e-4, 0.01, 1])
def test_the_brackets_are_narrow_under_the_delta_kernel(lam):
    """There the bounds are Lagrange's and total variation, in small balls and in large ones."""
    problem = Problem(families.zipf(50), kernels.Delta(), losses.Ramp())
    (counts,) = osim.sample(problem.distribution, 500, 1)
    ours, exact = (osim.analyze(problem, counts, lam, 4, solver=x) for x in ("bracketing", "diagonal"))
    assert exact.deviation - 1e-12 <= ours.deviation_upper < 1.02 * exact.deviation
    assert exact.oracle <= ours.oracle < exact.oracle + 1e-3


def test_the_fit_under_a_light_penalty_is_as_good_as_the_hinges():
    problem, lam, y = Problem(families.plane(50), kernels.Laplace(3), losses.Ramp()), 1e-5, np.array([-1, 1])
    weights = osim.sample(problem.distribution, 300, 1) / 300

    def dual(a):
        score = problem.gram @ (a.reshape(-1, 2) @ y) / (2 * lam)
        return a @ np.outer(score, y).ravel() / 2 - a.sum(), np.outer(score, y).ravel() - 1

    box = [(0, w) for w in weights.ravel()]
    a = (
        optimize.minimize(dual, np.zeros(100), jac=True, bounds=box, tol=1e-13).x.reshape(-1, 2)
        @ y
        / (2 * lam)
    )
    by_hinge = (weights * problem.loss(problem.gram @ a)).sum() + lam * a @ problem.gram @ a
    assert osim.analyze(problem, (300 * weights[0]).round(), lam, 1).empirical_objective < by_hinge + 1e-4


def test_a_slow_default_takes_fewer_replicates_and_says_so():
    def asked(problem, **settings):
        return request.check(problem, Settings([100, 1000], [0.01, 0.1], [1, 2], **settings))

    def on(points):
        return Problem(families.plane(points), LARGE.kernel, LARGE.loss)

    for problem in (on(200), on(40)):  # by bracketing, and by branch-and-bound
        fewer = asked(problem)
        assert 20 <= fewer.replicates == asked(problem, shards=4).replicates < 10_000
        assert f"so there are {fewer.replicates:,}" in fewer.notes[-1]
    assert asked(on(200), replicates=10_000).replicates == 10_000
    assert asked(on(12)).replicates == asked(on(50)).replicates == 10_000


def test_the_median_bandwidth_is_weighted_by_the_probabilities():
    def bandwidth(counts):
        distribution = osim.Distribution.from_counts([0, 1, 10, 500], np.outer(counts, [1, 1]))
        return Problem(distribution, kernels.Laplace("median"), losses.Ramp()).kernel.bandwidth

    assert [bandwidth(x) for x in ([1, 1, 1, 0], [9, 9, 1, 0], [9, 1, 9, 0])] == [9, 1, 10]


def test_coarsening_merges_neighbours_and_keeps_their_mass():
    fine = osim.Distribution.from_counts([0, 1, 10, 13], [[1, 0], [1, 2], [0, 2], [1, 0]])
    coarse = fine.coarsen(2)
    assert coarse.points.ravel() == pytest.approx([0.75, 11])
    assert coarse.probabilities == pytest.approx(np.array([[2, 2], [1, 2]]) / 7)
    assert fine.coarsen(4) is fine
