"""Losses that jump, on Gram matrices that float64 cannot hold, against brute force in 250 digits."""

from itertools import combinations, product

import mpmath
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import oracle_sim as osim
from oracle_sim import kernels, losses

M = 4
ENTRIES = {
    kernels.Gaussian: lambda d2, dot, k: mpmath.exp(-d2 / (2 * mpmath.mpf(k.bandwidth) ** 2)),
    kernels.Laplace: lambda d2, dot, k: mpmath.exp(-mpmath.sqrt(d2) / k.bandwidth),
    kernels.Polynomial: lambda d2, dot, k: (dot + k.offset) ** k.degree,
}


@mpmath.workdps(250)
def patterns(problem):
    """Each pattern's losses and least squared norm, at full rank and margin 1.

    The least score of a closure interpolates +-1 on some points, so all such scores are tried.
    """
    points = [mpmath.matrix(x) for x in problem.distribution.points.tolist()]
    entry, m, tie = ENTRIES[type(problem.kernel)], len(points), mpmath.mpf(10) ** -120
    K = [[entry(mpmath.norm(x - z) ** 2, (x.T * z)[0], problem.kernel) for z in points] for x in points]
    least = {(0,) * m: 0.0}
    for pinned in (x for k in range(1, m + 1) for x in combinations(range(m), k)):
        inverse = mpmath.matrix([[K[i][j] for j in pinned] for i in pinned]) ** -1
        spread = mpmath.matrix([[row[j] for j in pinned] for row in K]) * inverse
        for ends in map(mpmath.matrix, product([-1, 1], repeat=len(pinned))):
            norm2 = float((ends.T * inverse * ends)[0])
            open_to = [
                [-1] * (v <= tie - 1) + [0] * (abs(v) <= 1 + tie) + [1] * (v >= 1 - tie)
                for v in spread * ends
            ]
            for states in product(*open_to):
                least[states] = min(norm2, least.get(states, np.inf))
    states = np.array(list(least))
    return np.stack([states != -1, states != 1], axis=2), np.array(list(least.values()))


def truth(one):
    table, norm2 = patterns(one.problem)
    P, Pn = one.problem.distribution.probabilities, one.counts / one.counts.sum()
    risk, empirical = ((table * x).sum(axis=(1, 2)) for x in (P, Pn))
    deviations = [abs(risk - empirical)[norm2 <= r**2].max() for r in (one.S, one.R)]
    return np.array(
        [(empirical + one.lam * norm2).min(), (risk + one.lam * norm2)[norm2 <= one.R**2].min(), *deviations]
    )


def assert_holds(one, exact):
    """A score reaches each value, so it errs on one side only, and by no more than the gap."""
    found = [one.empirical_objective, one.oracle, one.deviation, one.deviation_at_R]
    shortfall = (found - exact) * [1, 1, -1, -1]
    assert shortfall.min() >= -1e-9
    assert shortfall.max() <= one.gap + 1e-9
    assert one.deviation_upper >= exact[2] - 1e-12
    assert not one.violation


pairs = (
    st.lists(st.integers(0, 9), min_size=2 * M, max_size=2 * M)
    .filter(any)
    .map(lambda x: np.reshape(x, (M, 2)))
)
bandwidths = st.integers(-8, 24).map(lambda k: 10 ** (k / 4))


@given(
    points=st.lists(st.tuples(st.integers(0, 7), st.integers(0, 1)), min_size=M, max_size=M, unique=True),
    kernel=st.builds(kernels.Gaussian, bandwidths) | st.builds(kernels.Laplace, bandwidths),
    mass=pairs,
    counts=pairs,
    lam=st.sampled_from([0.003, 0.03, 0.11, 0.4]),
    R=st.sampled_from([0.6, 1.1, 1.6, 2.3, 7.7]),
)
@settings(max_examples=120)
@example(
    points=[(0, 0), (1, 0), (2, 0), (3, 0)],
    kernel=kernels.Gaussian(1e6),
    mass=np.ones((M, 2)),
    counts=[[10, 18], [10, 2]] * 2,
    lam=0.11,
    R=1.6,
)
@example(
    points=[(0, 0), (0.001, 0), (0.002, 0), (0.004, 0)],
    kernel=kernels.Polynomial(3),
    mass=np.ones((M, 2)),
    counts=[[10, 18], [10, 2]] * 2,
    lam=0.11,
    R=1.6,
)
def test_margin_loss_at_any_bandwidth(points, kernel, mass, counts, lam, R):
    problem = osim.Problem(osim.Distribution.from_counts(np.divide(points, 7), mass), kernel, losses.Margin())
    listed, searched = (
        osim.analyze(problem, counts, lam, R, solver=x) for x in ("catalogue", "branch_and_bound")
    )
    exact = truth(listed)
    assert listed.gap == 0
    assert_holds(listed, exact)
    assert_holds(searched, exact)
    assert problem.needs_digits or searched.gap <= 1e-9


def alternating(m, bandwidth, loss, **options):
    distribution = osim.Distribution.from_counts(np.linspace(0, 1, m), np.ones((m, 2)))
    problem = osim.Problem(distribution, kernels.Gaussian(bandwidth), loss)
    return osim.analyze(problem, [[10, 18], [10, 2]] * (m // 2), 0.1, 2, **options)


def test_scores_that_differ_in_the_seventieth_digit():
    one = alternating(8, 4, losses.Margin())
    assert (one.deviation, one.gap) == pytest.approx((0.2, 0))
    assert one.supremum.norm2 <= 2.2


def test_past_the_catalogue_the_bracket_holds_that_witness():
    one = alternating(12, 2, losses.Margin())
    assert one.solver == "branch_and_bound"
    assert one.deviation <= 0.2 + 1e-12 <= one.deviation_upper + 2e-12 <= 0.2 + 1e-9


def test_the_catalogue_has_every_pattern_of_signs_at_full_rank():
    listed, closed = (alternating(8, 1e3, losses.ZeroOne(), solver=x) for x in ("catalogue", "diagonal"))
    assert listed.deviation == pytest.approx(closed.deviation) == pytest.approx(0.2)


def test_points_that_nearly_coincide_are_told_apart():
    """Under the linear kernel, only a slope in [1 / (1 + 1e-10), 1) has the last point alone at the
    margin."""
    distribution = osim.Distribution.from_counts([0.1, 0.2, 1, 1 + 1e-10], np.ones((M, 2)))
    problem = osim.Problem(distribution, kernels.Linear(), losses.Margin())
    for solver in ("catalogue", "branch_and_bound"):
        one = osim.analyze(problem, [[10, 10], [10, 10], [10, 18], [10, 2]], 0.25, 2, solver=solver)
        assert one.deviation - 1e-12 <= 0.1 <= one.deviation_upper + 1e-12


def test_a_steep_ramp_sees_the_smallest_eigenvalues():
    """A cubic that alternates by 1e-7 has no loss, and by 80-digit arithmetic a squared norm of 77.8."""
    distribution = osim.Distribution.from_counts(np.linspace(0, 1, M), [[1, 0], [0, 1]] * 2)
    problem = osim.Problem(distribution, kernels.Gaussian(100), losses.Ramp(1e-7))
    one = osim.analyze(problem, [[1, 0], [0, 1]] * 2, 1e-6, 100)
    assert one.oracle - one.gap <= 7.8e-5
