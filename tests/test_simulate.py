"""Monte Carlo tables against the same samples analyzed one by one, and against known values."""

import numpy as np
import pytest
from scipy import stats
from support import GRID, RAMP, assert_same, slow, zero_one

import oracle_sim as osim
from oracle_sim import bounds, families, kernels, losses
from oracle_sim.simulation.preparation import Preparation

SEARCHED = osim.Problem(families.plane(4), kernels.Gaussian(2), losses.Ramp())


@pytest.mark.parametrize(
    "problem",
    [
        RAMP,
        slow(osim.Problem(families.zipf(13), kernels.Delta(), losses.Ramp(0.5))),
        osim.Problem(families.zipf(13), kernels.Delta(), losses.Margin()),
        osim.Problem(families.xor(), kernels.Linear(), losses.ZeroOne()),
        slow(osim.Problem(families.plane(6), kernels.Gaussian(), losses.Margin())),
        SEARCHED,
    ],
    ids=str,
)
def test_tables_summarize_the_samples(problem):
    result = osim.simulate(problem, 20, [0.02, 0.2], [0, 1.5], bounds=[0.15], replicates=60, seed=5)
    samples = osim.sample(problem.distribution, 20, 60, seed=5)
    for row, bound in zip(result.summary.itertuples(), result.coverage.itertuples(), strict=True):
        each = [osim.analyze(problem, counts, row.lam, row.R) for counts in samples]

        def column(name, each=each):
            return np.array([getattr(one, name) for one in each])

        for name in (
            "deviation",
            "deviation_at_R",
            "empirical_objective",
            "population_objective",
            "slack",
            "slack_fit",
            "slack_minimizer",
            "slack_comparator",
        ):
            assert getattr(row, f"{name}_mean") == pytest.approx(column(name).mean(), abs=1e-9), name
            assert getattr(row, f"{name}_mcse") == pytest.approx(stats.sem(column(name)), abs=1e-9), name
        assert column("slack")[row.slack_min_replicate] == pytest.approx(row.slack_min, abs=1e-9)
        assert row.slack_min == pytest.approx(column("slack").min(), abs=1e-9)
        assert (row.pitfall_rate, row.attained_rate) == (column("pitfall").mean(), column("attained").mean())
        median = np.quantile(column("deviation"), 0.5, method="inverted_cdf")
        assert row.deviation_q50 == pytest.approx(median, rel=0.003)
        assert row.deviation_q50_low <= median <= row.deviation_q50_high
        covered = stats.binomtest(int((column("deviation") <= 0.15 + 1e-12).sum()), 60)
        assert (bound.coverage, bound.coverage_low, bound.coverage_high) == pytest.approx(
            (covered.statistic, *covered.proportion_ci())
        )
        assert bound.inequality_coverage == pytest.approx(
            (column("population_objective") <= row.oracle + 0.3 + 1e-12).mean()
        )
        assert row.violations == row.open_gaps == 0


def test_open_brackets_reach_the_tables():
    cut, full = (
        osim.simulate(SEARCHED, 20, [0.02, 0.2], [0, 1.5], bounds=[0.15], replicates=60, node_budget=k)
        for k in (1, 10**5)
    )
    assert (cut.summary.max_gap > 1e-3).all()
    assert (cut.summary.deviation_mean <= full.summary.deviation_mean + 1e-12).all()
    assert (cut.summary.deviation_upper_mean >= full.summary.deviation_mean - 1e-12).all()
    assert cut.coverage.undecided.any()
    assert (cut.coverage.failure >= full.coverage.failure).all()
    assert (cut.coverage.coverage_high >= full.coverage.coverage_high).all()
    assert not cut.summary.violations.any()
    assert "bracketed" in " ".join(cut.notes)
    assert "bracketed" in osim.plotting.deviation(cut).axes[0].get_title()
    assert "gap" in osim.report.tables.summary(cut).columns


@pytest.mark.parametrize(
    ("family", "n", "mean"),
    [(families.example1, 100, 0.036449223196), (families.example3, 1000, 0.0196947383)],
)
def test_known_means(family, n, mean):
    result = osim.simulate(zero_one(family()), n, 0.05, 2, bounds=[0.08], replicates=10**6)
    row = result.summary.iloc[0]
    assert abs(row.deviation_mean - mean) < 4 * row.deviation_mcse < 2e-4
    if n == 100:
        assert result.coverage.coverage[0] == pytest.approx(0.937189748610, abs=1e-3)


def test_a_cell_does_not_depend_on_the_grid_or_the_batches():
    whole = osim.simulate(RAMP, **GRID)
    alone = osim.simulate(RAMP, **GRID | {"n": 100, "lam": 0.1, "R": 2}, batch_size=100)
    assert_same(alone, whole.select(n=100, lam=0.1, R=2))


def test_bounds_follow_their_formulas():
    def epsilons(problem):
        plan = (
            osim.simulate(problem, **GRID, bounds=list(bounds.BUILT_IN)[:5])
            .select(n=100, lam=0.01, R=2)
            .coverage
        )
        return dict(zip(plan.bound, plan.epsilon, strict=True))

    shared = {
        "weissman": np.sqrt(np.log(62 / 0.05) / 200),
        "mcdiarmid": np.sqrt(0.06) / 2 + np.sqrt(np.log(20) / 200),
    }
    ramp = {"hoeffding": np.sqrt(np.log(54 / 0.05) / 200), "rademacher": 2 + np.sqrt(np.log(40) / 200)}
    signs = {"hoeffding": np.sqrt(np.log(16 / 0.05) / 200), "vc": np.sqrt(8 * np.log(32 / 0.05) / 100)}
    assert epsilons(RAMP) == pytest.approx(shared | ramp)
    assert epsilons(zero_one(families.example3())) == pytest.approx(shared | signs)
    huge = bounds.Ball(zero_one(families.zipf(10_000)), 1, 0)
    assert bounds.Weissman().epsilon(10**6, 0.05, huge) == pytest.approx(
        np.sqrt((20_000 * np.log(2) + np.log(20)) / 2e6)
    )


def test_notes_say_what_cannot_matter():
    notes = " ".join(osim.simulate(zero_one(families.example3()), **GRID).notes)
    for words in ("cannot matter", "rademacher bound is left out", "vacuous", "do not exist"):
        assert words in notes


def test_own_bound_is_scored_like_a_built_in_one():
    def mine(n, delta, S, problem):
        return np.sqrt(np.log(2 * 3**problem.distribution.m / delta) / (2 * n))

    coverage = osim.simulate(
        RAMP, **GRID, bounds=[mine, "hoeffding", lambda *_: 0.03, 0.03]
    ).coverage.set_index("bound")
    columns = ["epsilon", "failure", "epsilon_ratio"]
    assert coverage.loc["mine", columns].to_numpy() == pytest.approx(
        coverage.loc["hoeffding", columns].to_numpy()
    )
    assert coverage.failure["lambda"].tolist() == coverage.failure["fixed(0.03)"].tolist()
    assert coverage.failure["lambda"].min() > 0.1


def test_precision_stops_at_a_fixed_look_with_valid_intervals(tmp_path):
    problem, arguments = zero_one(families.example1()), {"n": 100, "lam": 0.05, "R": 2, "bounds": [0.08]}
    targets = {"deviation_mean": 2e-3, "coverage": 0.008}
    runs = [osim.simulate(problem, **arguments, precision=targets, seed=seed) for seed in range(30)]
    rows, rates = [run.summary.iloc[0] for run in runs], [run.coverage.iloc[0] for run in runs]
    assert all(row.precise and row.replicates in (8192, 16384, 32768) for row in rows)
    assert all(row.deviation_high - row.deviation_mean <= 2e-3 for row in rows)
    assert all(rate.coverage - rate.coverage_low <= 0.008 for rate in rates)
    assert all(row.deviation_low <= 0.036449223196 <= row.deviation_high for row in rows)
    assert sum(rate.coverage_low <= 0.937189748610 <= rate.coverage_high for rate in rates) >= 28
    stored = {"precision": targets, "out": tmp_path, "figures": False}
    assert "stopped short" in " ".join(osim.simulate(problem, **arguments, **stored, replicates=3000).notes)
    assert_same(osim.simulate(problem, **arguments, **stored), runs[0])
    with pytest.raises(ValueError, match="shards=2"):
        osim.simulate(problem, **arguments, **stored, shards=2)


def test_replicates_on_request():
    result = osim.simulate(RAMP, **GRID).select(n=100, lam=0.1, R=2)
    found, row = osim.per_replicate(result), result.summary.iloc[0]
    assert (found.counts == osim.sample(RAMP.distribution, 100, GRID["replicates"])).all()
    assert found.table.slack.mean() == pytest.approx(row.slack_mean, abs=1e-12)
    tightest = osim.analyze_replicate(result, "tightest")
    assert tightest.slack == pytest.approx(found.table.slack.min(), abs=1e-12)
    assert found.scores[row.slack_min_replicate] == pytest.approx(tightest.score)
    assert (found.predictions == np.where(found.scores < 0, -1, 1)).all()
    assert f"slack {tightest.slack:.6g}" in osim.explain(tightest)
    sharpest = osim.analyze_replicate(result, "sharpest")
    assert (sharpest.population_objective - sharpest.oracle) / sharpest.deviation == pytest.approx(
        row.ratio_max
    )


def test_schedules_rates_and_sample_sizes():
    sizes = [100, 400, 1600, 6400]
    result = osim.simulate(RAMP, **GRID | {"n": sizes, "lam": [0.01, "n**-0.5"]})
    assert result.select(lam_schedule="n^-0.5", R=2).summary.lam.tolist() == pytest.approx(
        [0.1, 0.05, 0.025, 0.0125]
    )
    fits = osim.fit_rates(result).set_index(["lam", "R", "quantity"]).sort_index(level="quantity")
    deviation = fits.loc[0.01, 2, "deviation"]
    assert abs(deviation.slope + 0.5) < 4 * deviation.slope_se < 0.03
    assert fits.slope[0.01, 2, "epsilon hoeffding"] == pytest.approx(-0.5)
    needed = osim.sample_sizes(result.select(lam=0.01, R=2), 0.05).set_index("bound")
    assert needed.n["hoeffding"] == np.ceil(np.log(54 / 0.05) / (2 * 0.05**2))
    assert needed.basis["truth"] == "interpolated"
    there = osim.simulate(RAMP, **GRID | {"n": needed.n["truth"]}).coverage["quantile"][0]
    assert there == pytest.approx(0.05, rel=0.05)


def test_a_negative_slack_fails_the_run(monkeypatch):
    oracle = Preparation.minimize
    monkeypatch.setattr(
        Preparation,
        "minimize",
        lambda *a: (o := oracle(*a))._replace(upper=o.upper - 0.5),
    )
    with pytest.raises(osim.TheoremViolated, match="replicate"):
        osim.simulate(RAMP, **GRID)


def test_a_precision_that_brackets_prevent_ends_all_the_same():
    arguments = {"n": 20, "lam": [0.02, 0.2], "R": [0, 1.5], "bounds": [0.15]}
    cut = osim.simulate(
        SEARCHED, **arguments, node_budget=1, precision={"deviation_mean": 0.05}, batch_size=256
    )
    truth = osim.simulate(SEARCHED, **arguments, replicates=60).summary.deviation_mean
    assert not cut.summary.precise.any()
    assert (cut.summary.replicates == 1024).all()
    assert (cut.summary.deviation_high > truth).all()


def test_extrapolated_sample_sizes_carry_the_slopes_error():
    exact = 0.21 * (stats.norm.isf(0.025) / 1e-4) ** 2
    for seed in range(8):
        result = osim.simulate(
            zero_one(families.example1()), [1e5, 2e5], 0.1, 1, [1e-20, 0.05], bounds=[0.08], seed=seed
        )
        row = osim.sample_sizes(result.select(delta=0.05), 1e-4).iloc[0]
        assert row.n_low <= exact <= row.n_high < 10 * exact
    assert result.select(delta=1e-20).coverage["quantile"].isna().all()
