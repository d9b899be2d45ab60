"""Several estimators in one run, and runs that skip the fit or the deviation."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from support import RAMP, assert_same, run, slow

import oracle_sim as osim
from oracle_sim.estimators import SVM, CrossValidated, Exact, Ridge

CELL = {"n": 30, "lam": [0.02, 0.1], "R": 2, "replicates": 2100, "bounds": "hoeffding"}
THREE = [Exact(), Ridge(), CrossValidated(SVM(), [0.01, 0.1, 1], folds=3)]
P = RAMP.distribution.probabilities


@pytest.fixture(scope="module")
def result():
    return osim.simulate(RAMP, **CELL, estimator=THREE)


def test_estimators_see_the_same_samples_and_their_differences_are_paired(result):
    Pn, lam = osim.sample(RAMP.distribution, 30, 2100) / 30, 0.1
    ridge = (Pn[..., 1] - Pn[..., 0]) / (Pn.sum(axis=2) + lam)
    exact = np.where(Pn[..., 0] > Pn[..., 1], -1, 1) * np.minimum(Pn.max(axis=2) / (2 * lam), 1)
    risks = [(RAMP.loss(f) * P).sum(axis=(1, 2)) for f in (exact, ridge)]
    objectives = [(RAMP.loss(f) * Pn).sum(axis=(1, 2)) + lam * (f**2).sum(axis=1) for f in (exact, ridge)]
    shown = result.select(lam=lam, estimator="ridge")
    row, paired = shown.summary.iloc[0], shown.differences.iloc[0]
    assert row.error_mean == pytest.approx(np.where(ridge < 0, P[:, 1], P[:, 0]).sum(axis=1).mean())
    assert row.bayes_error == pytest.approx(0.24)
    assert row.optimization_error_mean == pytest.approx(np.mean(objectives[1] - objectives[0]))
    assert (paired.baseline, paired.risk_mean, paired.risk_mcse) == (
        "exact",
        pytest.approx(np.mean(risks[1] - risks[0])),
        pytest.approx(np.std(risks[1] - risks[0], ddof=1) / 2100**0.5),
    )
    assert len(result.differences) == 2 * 3
    alone = osim.simulate(RAMP, **CELL).summary
    pd.testing.assert_frame_equal(result.select(estimator="exact").summary[alone.columns], alone, rtol=1e-12)


def test_single_replicates_add_up_to_the_tables(result):
    table = osim.per_replicate(result, lam=0.1, estimator="cv_svm").table
    shown = result.select(lam=0.1, estimator="cv_svm")
    row = shown.summary.iloc[0]
    assert shown.choices.probability.tolist() == pytest.approx(
        [np.mean(table.chosen_lam == x) for x in (0.01, 0.1, 1)]
    )
    assert shown.choices.probability.max() < 0.99
    assert row.negative_slack_rate == pytest.approx(np.mean(table.slack < -1e-12))
    assert row.outside_rate == pytest.approx(np.mean(table.norm2 > 10))
    assert (row.uncertified, row.violations) == (0, 0)
    index = int(table.chosen_lam.idxmax())
    one = osim.analyze_replicate(result, index, lam=0.1, estimator="cv_svm")
    assert (one.chosen_lam, one.error, one.slack) == pytest.approx(
        table.loc[index, ["chosen_lam", "error", "slack"]].tolist()
    )


def test_a_poor_estimator_has_negative_slack_and_is_no_violation():
    def far(counts, gram, lam):
        return -5 * jnp.ones(3)

    row = osim.simulate(RAMP, **CELL | {"n": 10**4, "lam": 0.1}, estimator=far).summary.iloc[0]
    assert (row.negative_slack_rate, row.outside_rate, row.violations) == (1, 1, 0)


def test_shards_resuming_and_loading(result, tmp_path):
    options = {"estimator": THREE, "out": tmp_path, "figures": False}
    osim.simulate(RAMP, **CELL | {"replicates": 700}, **options)
    for shard in range(2):
        osim.simulate(RAMP, **CELL, **options, shard=shard, shards=2)
    loaded = osim.load(tmp_path)
    assert_same(loaded, result)
    assert len(pd.read_csv(tmp_path / "differences.csv")) == 6
    assert osim.analyze_replicate(loaded, 5, lam=0.1, estimator="cv_svm").chosen_lam in (0.01, 0.1, 1)
    with pytest.raises(ValueError, match="the estimator cv_svm gave other values"):
        osim.simulate(RAMP, **CELL, **options | {"estimator": "cv_svm"})


def test_a_folder_grows_in_estimators(tmp_path):
    runs = [osim.simulate(RAMP, **CELL, estimator=x, out=tmp_path, figures=False) for x in ("ridge", "exact")]
    for each in runs:
        held = osim.load(tmp_path).select(estimator=each.summary.estimator[0]).summary
        assert held.risk_mean.tolist() == each.summary.risk_mean.tolist()


@pytest.mark.parametrize("method", ["exact", slow("rare_event")])
def test_every_method_agrees(method):
    cell = {"n": 12, "lam": 0.1, "R": 2, "bounds": [], "estimator": ["svm", "logistic"], "supremum": False}
    ours, plain = (osim.simulate(RAMP, **cell, method=x, replicates=20_000) for x in (method, "monte_carlo"))
    for name in ("summary", "differences"):
        a, b = getattr(ours, name), getattr(plain, name)
        assert (abs(a.risk_mean - b.risk_mean) < 4 * np.hypot(a.risk_mcse, b.risk_mcse)).all()


def test_the_deviation_alone_and_the_fit_alone(result, tmp_path):
    alone = osim.simulate(RAMP, **CELL, estimator=None, out=tmp_path / "a")
    assert alone.summary.deviation_mean.tolist() == pytest.approx(
        result.select(estimator="exact").summary.deviation_mean
    )
    assert not alone.has("risk_mean")
    assert "inequality_coverage" not in alone.coverage
    fit = osim.simulate(
        RAMP, **CELL | {"bounds": None}, estimator="ridge", supremum=False, out=tmp_path / "b"
    )
    assert fit.summary.risk_mean.tolist() == pytest.approx(result.select(estimator="ridge").summary.risk_mean)
    assert fit.coverage.empty
    assert not fit.has("slack_mean")
    assert "needs supremum=true" in osim.explain(osim.analyze_replicate(fit, 3, lam=0.1))
    assert "deviation" in osim.per_replicate(alone, [3], lam=0.1).table


@pytest.mark.slow
def test_past_every_solver_there_is_no_oracle(tmp_path):
    problem = osim.Problem(osim.families.plane(2100), osim.kernels.Gaussian(), RAMP.loss)
    osim.simulate(problem, 50, 0.1, 1, estimator="ridge", supremum=False, replicates=8, out=tmp_path)
    result = osim.load(tmp_path)
    assert not result.has("oracle")
    assert "There is no oracle" in result.notes[0]
    assert osim.analyze_replicate(result, 0).error == pytest.approx(
        osim.per_replicate(result, [0]).table.error[0]
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"supremum": False}, "the bound hoeffding is on the deviation"),
        ({"supremum": False, "estimator": None}, "nothing to compute"),
        ({"supremum": "no"}, "Give True or False"),
        (
            {"supremum": False, "bounds": [], "statistics": lambda r: r.slack},
            "reads deviation, which this run skips",
        ),
        ({"estimator": None, "statistics": lambda r: r.error}, "reads error.*Set an estimator"),
        ({"estimator": None, "precision": {"risk_mean": 0.1}}, "unknown quantity 'risk_mean'"),
        ({"estimator": "forest"}, "is unknown. Choose exact, svm"),
    ],
)
def test_what_a_run_skips_cannot_be_asked_for(changes, message):
    with pytest.raises(ValueError, match=message):
        osim.simulate(RAMP, **CELL | changes)


@pytest.mark.slow
def test_the_commands(result, tmp_path):
    keys = ["distribution=example3", "n=30", "lam=[0.02,0.1]", "R=2", "replicates=2100", "bounds=[hoeffding]"]
    listed = "estimator=[exact,ridge,{name:cv_svm,lams:[0.01,0.1,1],folds:3}]"
    run("oracle-sim", *keys, listed, "out=run", "per_replicate=2", cwd=tmp_path)
    assert_same(osim.load(tmp_path / "run"), result)
    assert (tmp_path / "run" / "figures" / "chosen_lam.pdf").exists()
    assert len(pd.read_csv(tmp_path / "run" / "replicates.csv")) == 12
    assert "It chose lam" in run("oracle-explain", "run=run", "estimator=cv_svm", cwd=tmp_path)


def test_cross_validation_may_fit_in_a_larger_ball_than_any_cell_has():
    problem = osim.Problem(RAMP.distribution, osim.kernels.Gaussian(), osim.losses.Margin())
    cell = {"n": 40, "R": 0.5, "replicates": 200, "bounds": []}
    chosen = osim.simulate(problem, **cell, lam=4, estimator=CrossValidated(Exact(), [0.01]))
    assert chosen.summary.risk_mean[0] == pytest.approx(
        osim.simulate(problem, **cell, lam=0.01).summary.risk_mean[0]
    )


def test_a_folder_whose_estimators_have_different_cells_loses_none(tmp_path):
    cell = {"lam": 0.1, "R": 2, "replicates": 300, "out": tmp_path}
    osim.simulate(RAMP, [10, 100, 1000], **cell, estimator=None, bounds="hoeffding", figures=False)
    osim.simulate(RAMP, 10, **cell, estimator="ridge", bounds="weissman")
    both = osim.load(tmp_path)
    assert osim.plotting.deviation.data(both).query("series == 'mean'").x.tolist() == [10, 100, 1000]
    assert osim.plotting.data(osim.plotting.compare(both, "deviation", "n")).x.tolist() == [10, 100, 1000]
    assert len(osim.report.tables.coverage(both).rows) == 4


def test_each_estimators_replicates_are_those_of_its_own_aims(tmp_path):
    cell = {"n": 50, "lam": 0.1, "R": 2, "method": "rare_event", "out": tmp_path, "figures": False}
    osim.simulate(RAMP, **cell, estimator=None, bounds=0.2, replicates=600)
    later = osim.simulate(RAMP, **cell, bounds=0.4, replicates=300)
    again = osim.per_replicate(osim.load(tmp_path), estimator="exact")
    assert np.array_equal(again.counts, osim.per_replicate(later).counts)


def test_a_statistic_that_asks_whether_the_fit_is_exact_is_compiled_again_when_it_changes():
    for value in (1.0, 2.0):
        mine = osim.statistics.Mean("mine", lambda r, value=value: r.risk if r.exact else value + 0 * r.risk)
        assert osim.simulate(RAMP, **CELL, estimator="ridge", statistics=mine).summary.mine_mean[0] == value
