"""The solvers against brute force, against each other, and against closed forms."""

from dataclasses import replace
from functools import partial
from itertools import product

import brute
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from optima import SMOOTH
from support import slow

import oracle_sim as osim
from oracle_sim import families, kernels, losses
from oracle_sim.backend.engine import Engine
from oracle_sim.simulation.preparation import minimize
from oracle_sim.solvers import SOLVERS, Catalogue, Limits, selection
from oracle_sim.solvers.branch_and_bound import BranchAndBound

M = 4  # one size, so that the examples share their compilations
GRID = list(product([-1.0, 0.0, 1.0, 2.0], repeat=2))  # with the origin, opposite points and collinear ones
KERNELS = [
    kernels.Delta(),
    kernels.Constant(),
    kernels.Linear(),
    kernels.Polynomial(1, 1),
    kernels.Polynomial(2, 0),
    kernels.Gaussian(1),
    kernels.Gaussian(30),  # nearly singular
    kernels.Laplace(2),
]
cells = (
    st.lists(st.integers(0, 6), min_size=2 * M, max_size=2 * M)
    .filter(any)
    .map(lambda x: np.reshape(x, (M, 2)))
)
instances = {
    "points": st.lists(st.sampled_from(GRID), min_size=M, max_size=M, unique=True),
    "mass": cells,
    "counts": cells,
    "kernel": st.sampled_from(KERNELS),
    "lam": st.sampled_from([0.001, 0.02, 0.1, 0.25, 1.0]),
    "R": st.sampled_from([0.0, 0.5, 1.0, 2**0.5, 2.0, 7.0, 50.0]),
}


def values_of(one):
    return [one.empirical_objective, one.oracle, one.deviation, one.deviation_at_R]


def by_brute_force(minimize, one):
    P, Pn = one.problem.distribution.probabilities, one.counts / one.counts.sum()
    deviations = [max(-minimize(sign * (P - Pn), 0, radius) for sign in (1, -1)) for radius in (one.S, one.R)]
    return [minimize(Pn, one.lam, 1e6), minimize(P, one.lam, one.R), *deviations]


def problem_of(points, mass, kernel, loss):
    return osim.Problem(osim.Distribution.from_counts(points, mass), kernel, loss)


def gram_of(problem):
    return problem.kernel.gram(problem.distribution.points)


@pytest.mark.parametrize(
    "loss",
    [losses.Ramp(), slow(losses.SymmetricRamp(0.5)), losses.PiecewiseLinear([-1, 0, 1], [0.4, 1, 0.1])],
    ids=["ramp", "symmetric", "not monotone"],
)
@given(**instances)
def test_piecewise_linear_loss(loss, points, mass, counts, kernel, lam, R):
    problem = problem_of(points, mass, kernel, loss)
    one = osim.analyze(problem, counts, lam, R)
    truth = by_brute_force(partial(brute.piecewise_linear, gram_of(problem), loss.knots, loss.values), one)
    assert values_of(one) == pytest.approx(truth, abs=1e-8)
    assert one.gap <= 1e-9
    assert one.slack >= -1e-12
    for witness, radius in ((one.fit, lam**-0.5), (one.best, R), (one.supremum, one.S)):
        assert witness.losses == pytest.approx(loss(witness.score), abs=1e-12)
        assert witness.score @ np.linalg.lstsq(gram_of(problem), witness.score, 1e-14)[0] == pytest.approx(
            witness.norm2, 1e-5, 1e-9
        )
        assert witness.norm2 <= radius**2 * (1 + 1e-9)


@given(**instances)
@settings(max_examples=40)
# Two points with one score, so a pattern is empty by a hair; and a least norm that is R, but is not reached.
@example(
    points=[(-1, -1), (0, 1), (1, -1), (0, -1)],
    mass=[[0, 0], [0, 0], [1, 0], [1, 0]],
    counts=[[0, 0], [1, 0], [0, 0], [0, 0]],
    kernel=kernels.Polynomial(2, 0),
    lam=0.02,
    R=0,
)
@example(
    points=[(0, 0), (1, 1), (0, -1), (1, 0)],
    mass=[[0, 3], [0, 1], [5, 3], [5, 0]],
    counts=[[3, 5], [4, 1], [0, 3], [0, 6]],
    kernel=kernels.Polynomial(2, 0),
    lam=1,
    R=1,
)
def test_margin_loss_by_every_solver(points, mass, counts, kernel, lam, R):
    problem = problem_of(points, mass, kernel, losses.Margin())
    minimize = partial(brute.margin, list(brute.margin_patterns(gram_of(problem))))
    for solver in list(SOLVERS)[not isinstance(kernel, kernels.Delta) : 3]:
        one = osim.analyze(problem, counts, lam, R, solver=solver)
        assert values_of(one) == pytest.approx(by_brute_force(minimize, one), abs=1e-8), solver
        assert one.gap <= 1e-8


@given(**instances)
def test_zero_one_loss_by_every_solver(points, mass, counts, kernel, lam, R):
    problem = problem_of(points, mass, kernel, losses.ZeroOne())
    auto, listed = (osim.analyze(problem, counts, lam, R, solver=solver) for solver in ("auto", "catalogue"))
    truth = by_brute_force(lambda weights, _, radius: brute.zero_one(gram_of(problem), weights, radius), auto)
    assert values_of(auto) == pytest.approx(truth, abs=1e-12)
    assert values_of(listed) == pytest.approx(truth, abs=1e-12)
    assert auto.predictions.tolist() == listed.predictions.tolist()  # one rule for ties
    assert auto.attained == (auto.predictions == 1).all()


@given(**instances)
def test_water_filling_agrees_with_branch_and_bound(points, mass, counts, kernel, lam, R):
    problem = problem_of(points, mass, kernels.Delta(), losses.Ramp(0.7))
    closed, searched = (
        osim.analyze(problem, counts, lam, R, solver=s) for s in ("diagonal", "branch_and_bound")
    )
    assert values_of(closed) == pytest.approx(values_of(searched), abs=1e-9)


@pytest.mark.slow
def test_a_supremum_that_starts_from_a_found_score_is_the_same():
    """`simulate` starts its suprema so, and `analyze` does not."""
    problem = osim.Problem(families.plane(16), kernels.Polynomial(2), losses.Ramp())
    row = osim.simulate(problem, 100, 0.1, 0.5, replicates=12, bounds=[]).summary.iloc[0]
    each = [osim.analyze(problem, x, 0.1, 0.5) for x in osim.sample(problem.distribution, 100, 12)]
    assert row.deviation_mean == pytest.approx(np.mean([x.deviation for x in each]), abs=1e-11)
    assert row.slack_mean == pytest.approx(np.mean([x.slack for x in each]), abs=1e-11)
    assert row.open_gaps == 0


@pytest.mark.slow
@pytest.mark.parametrize("kernel", [kernels.Gaussian(), kernels.Linear(), kernels.Polynomial(2)], ids=str)
def test_narrowed_intervals_hold_a_minimizer(kernel):
    """For weights of either sign, in balls that bind and in balls that do not."""
    problem = osim.Problem(families.plane(8), kernel, losses.PiecewiseLinear([-0.5, 0.2], [1, 0.1]))
    narrowed = BranchAndBound.prepare(problem, Limits(10, 10**6))
    weights = np.random.default_rng(0).uniform(-0.05, 0.1, (64, 8, 2))
    for lam, R in np.array([(0.03, 10), (0.3, 0.1), (0.3, 2), (5, 1)]):
        found, plain = (
            Engine().call(minimize, x, weights, lam, R) for x in (narrowed, replace(narrowed, scout=None))
        )
        np.testing.assert_allclose([found.lower, found.upper], [plain.upper] * 2, 0, 1e-11)


def test_a_budget_cut_short_brackets_the_truth():
    problem, widest = osim.Problem(families.plane(M), kernels.Gaussian(2), losses.Ramp()), 0
    for counts, budget in product(osim.sample(problem.distribution, 20, 6), (1, 2, 4)):
        cut, full = (osim.analyze(problem, counts, 0.01, 2, node_budget=nodes) for nodes in (budget, 10**6))
        shortfall = np.subtract(values_of(cut), values_of(full)) * [1, 1, -1, -1]
        assert shortfall.min() >= -1e-9
        assert shortfall.max() <= cut.gap + 1e-9
        assert not cut.violation
        widest = max(widest, shortfall.max())
    assert widest > 1e-3  # some budget did bite


@pytest.mark.parametrize(("d", "patterns"), [(1, 4), (2, 14), (3, 104), (4, 1882)])
def test_threshold_functions_on_the_cube(d, patterns):
    problem = problem_of(
        list(product([0, 1], repeat=d)), np.ones((2**d, 2)), kernels.Polynomial(1, 1), losses.ZeroOne()
    )
    assert np.exp(Catalogue.prepare(problem, Limits(1, 1)).log_patterns(1)) == pytest.approx(patterns)


@given(**instances)
def test_symmetric_ramp_has_its_closed_form(points, mass, counts, kernel, lam, R):
    problem = problem_of(points, mass, kernel, losses.SymmetricRamp())
    S = 1 / problem.kappa
    w = np.diff(counts / counts.sum() - problem.distribution.probabilities)[:, 0]
    expected = S / 2 * np.sqrt(max(w @ gram_of(problem) @ w, 0))
    assert osim.analyze(problem, counts, S**-2, 0).deviation == pytest.approx(expected, abs=1e-8)


def test_hoeffding_counts_the_patterns_in_each_ball():
    problem = osim.Problem(families.plane(M), kernels.Gaussian(2), losses.Margin())
    norms = np.array([norm2 for _, norm2, _ in brute.margin_patterns(gram_of(problem))])
    solver = Catalogue.prepare(problem, Limits(5, 1))
    for radius in (0.5, 1.5, 2.5, 5):
        assert np.exp(solver.log_patterns(radius)) == pytest.approx((norms <= radius**2).sum())


def test_linear_kernel_on_a_hundred_points_in_the_plane():
    problem = osim.Problem(families.plane(100), kernels.Linear(), losses.ZeroOne())
    (counts,), x = osim.sample(problem.distribution, 500, 1), problem.distribution.points
    angles = np.sort(
        np.add.outer([np.pi / 2, -np.pi / 2], np.arctan2(x[:, 1], x[:, 0])).ravel() % (2 * np.pi)
    )
    between = angles + np.diff(angles, append=angles[0] + 2 * np.pi) / 2
    scores = np.vstack([np.column_stack([np.cos(between), np.sin(between)]) @ x.T, np.zeros(100)])
    errors = problem.loss(scores)
    one = osim.analyze(problem, counts, 0.1, 1)
    assert one.empirical_objective == pytest.approx((errors * counts / 500).sum(axis=(1, 2)).min())
    gaps = (errors * (problem.distribution.probabilities - counts / 500)).sum(axis=(1, 2))
    assert one.deviation == pytest.approx(abs(gaps).max())


@pytest.mark.parametrize(
    ("kernel", "loss", "m", "solver"),
    [
        (kernels.Delta(), losses.Ramp(), 10_000, "diagonal"),
        (kernels.Gaussian(1e3), losses.ZeroOne(), 10_000, "diagonal"),
        (kernels.Linear(), losses.ZeroOne(), 100, "catalogue"),
        (kernels.Gaussian(), losses.Margin(), 8, "catalogue"),
        (kernels.Gaussian(), losses.Margin(), 16, "branch_and_bound"),
        (kernels.Gaussian(), losses.Ramp(), 49, "bracketing"),
        (kernels.Gaussian(), losses.Sigmoid(), 8, "refinement"),
        (kernels.Gaussian(), losses.Sigmoid(), 9, "bracketing"),
        (kernels.Delta(), losses.Sigmoid(), 3, "knapsack"),
        (kernels.Delta(), SMOOTH[-1], 8, "refinement"),
        (kernels.Delta(), SMOOTH[-1], 9, "knapsack"),
        (kernels.Delta(), losses.SymmetricRamp(), 48, "branch_and_bound"),
        (kernels.Delta(), losses.SymmetricRamp(), 49, "knapsack"),
        (kernels.Delta(), losses.SymmetricRamp(), 8, "branch_and_bound"),
    ],
)
def test_selection(kernel, loss, m, solver):
    assert selection.choose(osim.Problem(families.plane(m), kernel, loss)).name == solver


def test_work_past_the_limits_is_refused_with_what_fits():
    with pytest.raises(ValueError, match=r"at most 48 points.*at most 2,000"):
        osim.simulate(osim.Problem(families.zipf(2001), kernels.Gaussian(), losses.Ramp()), 100, 0.1, 1)
    with pytest.raises(ValueError, match=r"core-hours.*replicates=\d+"):
        osim.simulate(
            osim.Problem(families.plane(40), kernels.Gaussian(), losses.Ramp()), 100, 0.1, 1, replicates=1e6
        )


def test_badly_scaled_polynomials_are_right_or_refused():
    def patterns(points, degree):
        problem = problem_of(points, np.ones((len(points), 2)), kernels.Polynomial(degree), losses.ZeroOne())
        return np.exp(Catalogue.prepare(problem, Limits(1, 1)).log_patterns(1))

    assert patterns(10.0 ** np.arange(8), 2) == pytest.approx(2 * (1 + 7 + 21))  # at most two changes of sign
    with pytest.raises(ValueError, match="Rescale"):
        patterns([0, 1, 2, 3, 5, 8, 1e4, 1e5], 3)
    with pytest.raises(ValueError, match="too close together"):
        patterns([0, 1, 2, 3, 5, 8, 1e8, 1e9], 2)
    with pytest.raises(ValueError, match="rescale"):
        osim.analyze(
            problem_of([1e4, 2e4, 3e4, 5e4], np.ones((M, 2)), kernels.Polynomial(3), losses.Ramp()),
            np.ones((M, 2)),
            1,
            1,
        )


@pytest.mark.parametrize("loss", [losses.ZeroOne(), losses.Margin()])
def test_rounding_in_a_given_matrix_adds_no_rank(loss):
    x, centre, counts = np.array([1.7, 1.8, 1.9]), np.eye(3) - 1 / 3, [[1, 9], [5, 1], [3, 1]]
    given = problem_of(x, counts, kernels.Precomputed(centre @ np.outer(x, x) @ centre), loss)
    meant = problem_of([-0.1, 0, 0.1], counts, kernels.Linear(), loss)
    assert osim.analyze(given, counts, 0.001, 12).oracle == pytest.approx(
        osim.analyze(meant, counts, 0.001, 12).oracle
    )
    assert osim.analyze(problem_of([0], [[7, 3]], kernels.Linear(), loss), [[1, 1]], 0.1, 1).oracle == (
        loss(np.zeros(1)) @ [0.7, 0.3]
    )
