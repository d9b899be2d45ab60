"""Failure probabilities of any depth, against exact computations."""

import math

import numpy as np
import pytest
from brute import SIX, log10_tails
from scipy import stats
from scipy.special import gammaln, logsumexp
from support import RAMP, zero_one

import oracle_sim as osim
from oracle_sim.results import labels


def rare(problem, n, epsilons, **options):
    return osim.simulate(problem, n, 0.05, 2, bounds=epsilons, method="rare_event", **options).coverage


@pytest.fixture(scope="module")
def six():
    epsilons = [0.28, 0.3, 0.5, 0.66, 0.70, 0.74]
    return zero_one(osim.Distribution.from_counts(range(6), SIX)), epsilons, log10_tails(SIX, epsilons)


def test_deep_tails_match_an_exact_computation(six):
    problem, epsilons, truth = six
    assert truth[0] > -8 and truth[-1] < -45
    rows = rare(problem, 100, epsilons, replicates=200_000)
    assert 10 ** (rows.log10_failure - truth).to_numpy() == pytest.approx(1, abs=0.15)


@pytest.mark.slow
def test_their_intervals_cover(six):
    problem, epsilons, truth = six
    tables = [rare(problem, 100, epsilons[1:3], replicates=20_000, seed=seed) for seed in range(30)]
    covered = [(x.log10_failure_low <= truth[1:3]) & (truth[1:3] <= x.log10_failure_high) for x in tables]
    assert np.mean([x.resolved for x in tables]) == 1
    assert np.mean(covered) >= 0.87


@pytest.mark.parametrize("method", ["exact", "rare_event"])
def test_a_tail_that_floats_cannot_hold(method):
    n, k = 20_000, np.arange(20_001)
    logs = gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1) + k * math.log(0.3) + (n - k) * math.log(0.7)
    truth = logsumexp(logs[abs(k / n - 0.3) > 0.25 + 1e-12]) / math.log(10)
    problem = zero_one(osim.Distribution([0], [[0.7, 0.3]]))
    result = osim.simulate(problem, n, 0.05, 2, bounds=0.25, method=method, replicates=100_000)
    row = next(result.coverage.itertuples())
    assert truth < -1000
    assert row.log10_failure == pytest.approx(truth, abs=1e-8 if method == "exact" else 0.06)
    assert f"e{math.floor(truth)}" in labels.failure(row)


@pytest.mark.parametrize("method", ["monte_carlo", "rare_event"])
def test_past_the_largest_deviation_the_failure_is_exactly_zero(method):
    """The largest is that of a sample of the rarest pair alone."""
    P, n = RAMP.distribution.probabilities, 5
    each = [osim.analyze(RAMP, n * x.reshape(P.shape), 4, 0.5).deviation for x in np.eye(P.size)]
    rows = osim.simulate(RAMP, n, 4, 0.5, bounds=[max(each) - 1e-6, max(each)], method=method).coverage
    assert max(each) < 0.6
    assert rows.failure_high[0] > 0
    assert (rows.failure_high[1], rows.log10_failure[1], rows.resolved[1]) == (0, -np.inf, True)


@pytest.mark.parametrize("kernel", [osim.kernels.Delta(), osim.kernels.Gaussian()], ids=str)
@pytest.mark.slow
def test_deep_tails_in_a_ball_that_binds(kernel):
    problem = osim.Problem(osim.families.example2(), kernel, osim.losses.Ramp())
    cell = {"n": 60, "lam": 1.5, "R": 0.5, "bounds": [0.25, 0.4]}
    truth = osim.simulate(problem, **cell, method="exact").coverage.log10_failure
    rows = osim.simulate(problem, **cell, method="rare_event", replicates=40_000).coverage
    assert truth[1] < -14
    assert 10 ** (rows.log10_failure - truth).to_numpy() == pytest.approx(1, abs=0.15)


def test_a_replicate_of_an_aimed_run_is_drawn_again(tmp_path, six):
    osim.simulate(
        six[0], 100, 0.05, 2, bounds=0.66, method="rare_event", replicates=2000, out=tmp_path, figures=False
    )
    result = osim.load(tmp_path)
    table = osim.per_replicate(result).table
    assert (table.weight * (table.deviation > 0.66 + 1e-12)).mean() == pytest.approx(
        10 ** result.coverage.log10_failure[0], rel=1e-9, abs=0
    )


def test_the_tail_table_is_the_binomials():
    result = osim.simulate(zero_one(osim.Distribution([0], [[0.5, 0.5]])), 400, 1, 1, method="exact")
    truth = 2 * stats.binom.sf(np.floor(200 + 400 * result.tail.epsilon), 400, 0.5)
    assert len(truth) > 20
    assert result.tail.probability.to_numpy() == pytest.approx(truth, rel=1e-9, abs=0)
