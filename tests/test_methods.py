"""Enumeration against known values, and importance sampling against binomial and multinomial tails."""

import numpy as np
import pytest
from scipy import stats
from support import slow, zero_one

import oracle_sim as osim
from oracle_sim import families, kernels, losses


def exact(problem, n, lam=0.05, R=2, epsilon=0.08):
    result = osim.simulate(problem, n, lam, R, bounds=[epsilon], method="exact")
    return result.summary.iloc[0], result.coverage.iloc[0], result


def certain(m, loss):
    return osim.Problem(osim.Distribution(range(m), [[0, 1 / m]] * m), kernels.Delta(), loss)


def test_first_example():
    row, bound, _ = exact(zero_one(families.example1()), 100)
    assert (row.deviation_mean, bound.coverage) == pytest.approx((0.036449223196, 0.937189748610), abs=1e-12)
    assert (row.deviation_mcse, bound.coverage_low) == (0, bound.coverage_high)
    assert bound.quantile_low <= 0.09 <= bound.quantile_high < 0.0904
    tail = exact(zero_one(families.example1()), 100, epsilon=0.455)[1].failure
    assert tail == pytest.approx(stats.binom.sf(75, 100, 0.3), rel=1e-10, abs=0)
    assert tail < 1e-20


def test_second_example():
    assert exact(zero_one(families.example2()), 100)[0].deviation_mean == pytest.approx(
        0.049189480815, abs=1e-12
    )


@pytest.mark.parametrize(("n", "probability"), [(10, 0.812477), (100, 0.998349)])
def test_third_example_often_has_no_minimizer(n, probability):
    assert 1 - exact(zero_one(families.example3()), n)[0].attained_rate == pytest.approx(
        probability, abs=5e-7
    )


def test_pitfall_probabilities():
    assert exact(certain(10, losses.Margin()), 3, 0.3, 1)[0].pitfall_rate == pytest.approx(18 / 25, abs=1e-13)
    assert exact(certain(4, losses.Ramp()), 3, 0.35, 0.1)[0].pitfall_rate == pytest.approx(9 / 16, abs=1e-13)


def test_the_constant_two_is_sharp():
    problem = osim.Problem(osim.Distribution([0], [[0.484, 0.516]]), kernels.Delta(), losses.Margin())
    row, _, result = exact(problem, 1001, 0.1, 1)
    assert row.ratio_max == pytest.approx(1.939, abs=5e-4)
    table = osim.per_replicate(result).table
    ratio = (table.population_objective - table.oracle) / table.deviation
    assert table.weight[ratio > 1.9385].sum() == pytest.approx(0.0146, abs=5e-5)


def test_too_many_outcomes_are_refused():
    with pytest.raises(ValueError, match=r"10\^12.9 outcomes.*rare_event"):
        exact(zero_one(families.example3()), 1000)


def tails(distribution, n, epsilons):
    """P(deviation > epsilon) under zero-one loss, from SciPy's multinomial."""
    P = distribution.probabilities
    heads = np.indices([n + 1] * (P.size - 1)).reshape(P.size - 1, -1).T
    counts = np.column_stack([heads, n - heads.sum(axis=1)])[heads.sum(axis=1) <= n]
    deviation = abs(np.diff(counts.reshape(-1, *P.shape) / n - P)).sum(axis=(1, 2)) / 2
    mass = stats.multinomial.pmf(counts, n, P.ravel())
    return np.array([mass[deviation > epsilon + 1e-12].sum() for epsilon in epsilons])


RARE = [(families.example1(), [0.23, 0.29, 0.34]), (families.example2(), [0.23, 0.285, 0.34])]


@pytest.mark.parametrize(
    ("distribution", "epsilons"), [RARE[0], slow(*RARE[1])], ids=["example1", "example2"]
)
def test_rare_events_within_a_tenth(distribution, epsilons):
    truth = tails(distribution, 100, epsilons)
    assert np.log10(truth) == pytest.approx([-6, -9, -12], abs=0.7)
    rows = osim.simulate(
        zero_one(distribution), 100, 0.05, 2, bounds=epsilons, method="rare_event", replicates=1e6
    ).coverage
    assert rows.failure.to_numpy() == pytest.approx(truth, rel=0.1, abs=0)
    assert (rows.effective_size > 1000).all()


@pytest.mark.parametrize(("distribution", "epsilons"), RARE, ids=["example1", "example2"])
@pytest.mark.slow
def test_rare_event_intervals_cover(distribution, epsilons):
    truth, covered = tails(distribution, 100, epsilons), 0
    for seed in range(40):
        rows = osim.simulate(
            zero_one(distribution),
            100,
            0.05,
            2,
            bounds=epsilons,
            method="rare_event",
            replicates=20_000,
            seed=seed,
        ).coverage
        assert rows.resolved.all()
        covered += ((rows.failure_low <= truth) & (truth <= rows.failure_high)).mean() / 40
    assert covered >= 0.88


def test_rare_events_are_found_on_both_sides_and_what_few_draws_miss_is_unresolved():
    fair, cell = (
        zero_one(osim.Distribution([0], [[0.5, 0.5]])),
        {"bounds": [0.16, 0.4, 2], "method": "rare_event"},
    )
    truth = 2 * stats.binom.sf([264, 360, 400], 400, 0.5)
    rows = osim.simulate(fair, 400, 0.05, 2, **cell, replicates=20_000).coverage
    assert rows.failure.tolist() == pytest.approx(truth, rel=0.2, abs=0)
    few = osim.simulate(fair, 400, 0.05, 2, **cell, replicates=300).coverage
    assert few.resolved.tolist() == [False, False, True]
    assert np.isnan(few.failure[1])
    assert truth[1] < few.failure_high[1]


def test_rare_event_where_the_deviation_is_always_zero():
    result = osim.simulate(
        zero_one(osim.Distribution([0], [[0, 1]])),
        400,
        0.05,
        2,
        bounds=[0.1, 0.2, 2],
        method="rare_event",
        replicates=20_000,
    )
    assert result.summary.deviation_max[0] == 0
    assert result.summary.attained_rate[0] == 1
