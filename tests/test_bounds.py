"""The bounds that read P or the sample, against closed forms, enumeration and NumPy."""

import itertools
import math

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from support import RAMP, assert_same, run, zero_one

import oracle_sim as osim
from oracle_sim import bounds, families, kernels, losses

PROVED = ["total_variation", "expectation", "bousquet", "empirical_rademacher"]


def coverage(problem, n, given, **options):
    return osim.simulate(problem, n, 0.25, 1, bounds=given, **options).coverage.set_index("bound")


def test_the_known_values():
    rows = coverage(zero_one(families.example2()), 100, [*PROVED, "gaussian_limit"], method="exact")
    assert rows.epsilon[["total_variation", "empirical_rademacher"]].tolist() == pytest.approx(
        [0.18308556921, 0.55618257810], abs=1e-11
    )
    assert rows.epsilon[["expectation", "bousquet"]].tolist() == pytest.approx([0.171577, 0.203650], abs=5e-7)
    limit = rows.loc["gaussian_limit"]
    assert abs(limit.epsilon - 0.0979) < 3 * limit.epsilon_mcse < 0.002
    assert limit.coverage == pytest.approx(0.942, abs=5e-4)
    assert rows.guarantee.tolist() == ["finite_sample"] * 4 + ["asymptotic"]


@pytest.mark.parametrize("loss", [losses.ZeroOne(), losses.Ramp()], ids=str)
@pytest.mark.parametrize("seed", range(4))
def test_finite_sample_bounds_hold_and_are_no_looser_than_their_formulas(loss, seed):
    rng, n, deltas = np.random.default_rng(seed), 40 + 7 * seed, np.array([0.01, 0.3, 0.9])
    P = rng.dirichlet(np.full(4, 0.8)).reshape(2, 2)
    problem = osim.Problem(osim.Distribution([0, 1], P), kernels.Delta(), loss)
    result = osim.simulate(problem, n, 1.0, 0.5, deltas, bounds=PROVED, method="exact")
    rows, mean, x = result.coverage.set_index("bound"), result.summary.deviation_mean[0], -np.log(deltas)
    assert (rows.failure <= rows.delta).all()
    k = np.arange(n + 1)[:, None]
    variation = (stats.binom.pmf(k, n, P.ravel()) * abs(k / n - P.ravel())).sum() / 2
    assert rows.epsilon["total_variation"].tolist() == pytest.approx(variation + np.sqrt(x / (2 * n)))
    assert rows.epsilon["expectation"].tolist() == pytest.approx(mean + np.sqrt(x / (2 * n)))
    assert rows.epsilon["bousquet"].tolist() == pytest.approx(
        mean + np.sqrt((0.5 + 4 * mean) * x / n) + x / (3 * n)
    )


@pytest.mark.slow
def test_a_pilot_reports_its_error_and_is_paid_for():
    truth = osim.simulate(RAMP, 1000, 0.25, 1, bounds=[], replicates=400_000).summary.deviation_mean[0]
    rows = [coverage(RAMP, 1000, ["expectation"], replicates=10, seed=seed).iloc[0] for seed in range(30)]
    excess = np.array([row.epsilon for row in rows]) - truth - math.sqrt(math.log(20) / 2000)
    assert 0 < excess.min() <= excess.max() < 5e-4
    assert excess.std(ddof=1) == pytest.approx(rows[0].epsilon_mcse, rel=0.35)


def test_the_rademacher_complexity_by_drawn_signs_matches_every_pattern_of_signs():
    """One pair has all the mass, so there is one sample. Its loss is anything from 0 to 1, as |f| <= 2."""
    problem, n = osim.Problem(osim.Distribution([0, 1], [[0, 1], [0, 0]]), RAMP.kernel, RAMP.loss), 9
    complexity = np.mean([max(sum(signs), 0) for signs in itertools.product([-1, 1], repeat=n)]) / n
    row = coverage(problem, n, ["empirical_rademacher"], replicates=4000).iloc[0]
    assert (
        abs(row.epsilon - 2 * complexity - 3 * math.sqrt(math.log(80) / (2 * n)))
        < 4 * row.epsilon_mcse
        < 0.005
    )


def _deviation(weights):
    """Under zero-one loss, where the ball holds every pattern of signs."""
    return abs(weights[..., 1] - weights[..., 0]).sum(axis=-1) / 2


@pytest.mark.parametrize(("n", "least", "most"), [(16, 0.3, 0.85), (2048, 0.92, 0.97)])
def test_the_bootstrap_covers_as_numpys_does(n, least, most):
    dist, rng, count = families.zipf(12), np.random.default_rng(n), 1500
    P = dist.probabilities
    Pn = rng.multinomial(n, P.ravel(), count) / n
    resampled = rng.multinomial(n, Pn, (199, count)) / n
    epsilon = np.sort(_deviation((resampled - Pn).reshape(199, count, -1, 2)), axis=0)[189]
    covered = np.mean(_deviation(Pn.reshape(count, -1, 2) - P) <= epsilon + 1e-12)
    row = coverage(zero_one(dist), n, ["bootstrap"], replicates=count).iloc[0]
    assert least < covered < most
    assert row.coverage == pytest.approx(covered, abs=4 * math.sqrt(2 * covered * (1 - covered) / count))
    assert row.epsilon == pytest.approx(epsilon.mean(), abs=6 * row.epsilon_mcse)


@pytest.mark.parametrize(("n", "least", "most"), [(200, 0.03, 0.6), (10**7, 0.935, 0.96)])
def test_the_gaussian_limit_covers_as_numpys_does(n, least, most):
    """At S = 1 no score passes the ramp's margin, so the deviation is the length of the points' gains."""
    P, rng = np.full((100, 2), 1 / 200), np.random.default_rng(n)

    def deviation(w):
        return np.maximum(*(np.linalg.norm((sign * w).max(axis=-1).clip(0), axis=-1) for sign in (1, -1)))

    noise = np.sqrt(P) * rng.standard_normal((20_000, *P.shape))
    epsilon = np.quantile(deviation(noise - P * noise.sum(axis=(1, 2), keepdims=True)), 0.95) / math.sqrt(n)
    problem = osim.Problem(osim.Distribution(range(100), P), RAMP.kernel, RAMP.loss)
    row = osim.simulate(problem, n, 1, 1, bounds="gaussian_limit").coverage.iloc[0]
    seen = deviation(rng.multinomial(n, P.ravel(), 10_000).reshape(-1, *P.shape) / n - P)
    assert row.epsilon == pytest.approx(epsilon, abs=6 * row.epsilon_mcse)
    assert row.coverage == pytest.approx(np.mean(seen <= row.epsilon), abs=0.025)
    assert least < row.coverage < most


def test_a_bootstrap_with_too_few_resamples_for_its_delta_promises_nothing():
    rows = coverage(RAMP, 30, bounds.Bootstrap(19), delta=[0.01, 0.05], replicates=200)
    assert rows.index[0] == "bootstrap(19)"
    assert rows.epsilon.iloc[0] == 1 > rows.epsilon.iloc[1]


def seen(r, delta):
    return jnp.sqrt((r.counts > 0).sum() / r.n) * (1 - delta) / 4


@pytest.mark.parametrize("method", ["monte_carlo", "exact", "rare_event"])
def test_an_own_epsilon_reads_the_sample_under_every_method(method):
    problem, n = zero_one(families.example2()), 12
    P = problem.distribution.probabilities
    counts = np.array([x for x in itertools.product(range(n + 1), repeat=4) if sum(x) == n])
    mass, epsilon = (
        stats.multinomial.pmf(counts, n, P.ravel()),
        np.sqrt((counts > 0).sum(axis=1) / n) * 0.95 / 4,
    )
    failure = mass[_deviation(counts.reshape(-1, 2, 2) / n - P) > epsilon + 1e-12].sum()
    row = coverage(problem, n, [0.3, bounds.Empirical(seen)], method=method, confidence=0.999).loc["seen"]
    assert row.failure_low - 1e-12 <= failure <= row.failure_high + 1e-12 < failure + 0.1
    assert row.epsilon == pytest.approx(mass @ epsilon, abs=4 * row.epsilon_mcse + 1e-12)
    assert row.guarantee == "none"


@pytest.mark.slow
def test_sampled_bounds_resume_and_shard_and_are_known_by_their_programs(tmp_path):
    cell = {
        "n": 30,
        "lam": [0.1, 1],
        "R": 1,
        "bounds": [seen, "hoeffding", "bootstrap(19)"],
        "replicates": 3000,
    }
    whole = osim.simulate(RAMP, **cell)
    osim.simulate(RAMP, **cell | {"replicates": 500}, out=tmp_path, figures=False, batch_size=96)
    for shard in range(2):
        osim.simulate(RAMP, **cell, out=tmp_path, figures=False, shard=shard, shards=2)
    assert_same(osim.load(tmp_path), whole)
    alone = osim.simulate(RAMP, **cell | {"lam": 1, "bounds": "bootstrap(19)"}).coverage
    assert alone.epsilon[0] == pytest.approx(
        whole.select(lam=1, bound="bootstrap(19)").coverage.epsilon[0], abs=1e-12
    )
    with pytest.raises(ValueError, match="the bound seen gave other values"):
        osim.simulate(
            RAMP, **cell | {"bounds": bounds.Empirical(lambda r, delta: r.risk, "seen")}, out=tmp_path
        )


@pytest.mark.slow
def test_an_own_epsilon_from_the_command_line(tmp_path):
    (tmp_path / "mine.py").write_text("def half(r, delta): return r.deviation / 2 + 0 * delta\n")
    keys = "distribution=example3 n=30 lam=0.1 R=1 figures=false out=run bounds=[mine.py:half]"
    run("oracle-sim", *keys.split(), cwd=tmp_path)
    result = osim.load(tmp_path / "run")
    assert result.coverage.epsilon[0] == pytest.approx(result.summary.deviation_mean[0] / 2)
    assert (result.coverage.bound[0], result.coverage.failure[0]) == ("half", 1)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda r, delta: 1 if r.risk > 0 else 0, "the bound mine raised TracerBool"),
        (lambda r, delta: r.score, r"the bound mine returns shape \(3,\)"),
        (lambda r, delta: jnp.log(r.risk - 5), "the bound mine is NaN"),
        (lambda r, delta: -r.risk, "the bound mine is NaN, infinite or negative"),
    ],
)
def test_a_faulty_epsilon_is_named(function, message):
    with pytest.raises(ValueError, match=message):
        coverage(RAMP, 30, bounds.Empirical(function, "mine"), replicates=100)


def test_pilots_join_the_default_run_only_where_they_are_cheap():
    def labels(problem):
        return set(osim.simulate(problem, 10, 1, 1, replicates=8).coverage.bound)

    assert {"total_variation", "expectation", "bousquet", "gaussian_limit"} < labels(RAMP)
    large = labels(osim.Problem(families.zipf(5000), RAMP.kernel, RAMP.loss))
    assert {"total_variation", "expectation"} & large == {"total_variation"}


def test_joining_twice_keeps_a_bound_that_reads_the_sample_whole():
    runs = [
        osim.simulate(RAMP, n, 0.25, 1, bounds=x, replicates=100)
        for n, x in ((10, 0.2), (20, seen), (30, seen))
    ]
    assert set(osim.join([osim.join(runs[:2]), runs[2]]).coverage.bound) == {"fixed(0.2)", "seen"}


def test_the_table_keeps_each_row_of_an_epsilon_that_reads_the_fit():
    result = osim.simulate(RAMP, 30, [0.5, 1], 4, bounds=[0.2, lambda r, delta: r.risk], replicates=100)
    columns = osim.report.tables.coverage(result).columns
    assert (columns["bound"], columns["λ"]) == (["fixed(0.2)", "lambda", "lambda"], ["0.5", "0.5", "1"])
