"""Figures behave as matplotlib's do, compare problems, and say only what their data show."""

from dataclasses import replace

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from support import GRID, RAMP, run, zero_one

import oracle_sim as osim
from oracle_sim import plotting
from oracle_sim.results import labels


@pytest.fixture(scope="module")
def result():
    return osim.simulate(RAMP, **GRID)


@pytest.fixture(scope="module")
def joined():
    kernels = [osim.kernels.Gaussian(x) for x in (0.3, 1, 3)] + [osim.kernels.Linear()]
    problems = [osim.Problem(RAMP.distribution, kernel, osim.losses.Margin()) for kernel in kernels]
    return osim.join([osim.simulate(problem, **GRID, bounds="hoeffding") for problem in problems])


def test_a_comparison_draws_the_joined_table(joined):
    figure = plotting.compare(joined, y="deviation", x="bandwidth", by="n")
    drawn, rows = (
        plotting.data(figure),
        joined.select(kernel="gaussian", lam=0.1, R=2).summary.sort_values(["n", "bandwidth"]),
    )
    assert drawn.x.tolist() == [0.3, 1, 3] * 2
    assert drawn.y.tolist() == rows.deviation_mean.tolist()
    assert drawn.series.unique().tolist() == ["n = 30", "n = 100"]
    assert figure.axes[0].get_title() == "λ = 0.1, R = 2"


def test_a_setting_that_some_kernels_lack_is_held_for_the_others(joined):
    figure = plotting.compare(joined, y=["oracle", "bound"], x="kernel", n=30)
    assert plotting.data(figure).x.tolist() == ["gaussian", "linear"] * 2
    assert figure.axes[0].get_title().startswith("bandwidth = 1, ")
    assert len(plotting.data(plotting.compare(joined, y="epsilon", x="n", by="kernel"))) == 4


def test_other_figures_need_one_study_of_a_join(joined):
    with pytest.raises(ValueError, match=r"joins 4 studies.*Select by kernel, bandwidth"):
        plotting.deviation(joined)
    assert plotting.deviation.data(joined, bandwidth=3).y.notna().any()
    with pytest.raises(ValueError, match=r"no setting 'width'. Choose from kernel, bandwidth"):
        plotting.compare(joined, "deviation", "width")
    with pytest.raises(ValueError, match="Choose oracle, deviation"):
        plotting.compare(joined, "deviance", "n")


@pytest.mark.slow
def test_a_sweep_and_a_report_give_comparisons(tmp_path):
    keys = "-m distribution.m=3 distribution.noise=0.1,0.2,0.3 n=[30,100] lam=0.1 R=1 figures=false out=sweep"
    run("oracle-sim", *keys.split(), cwd=tmp_path)
    run("oracle-report", "sweep", "--width", "4.5", cwd=tmp_path)
    assert (tmp_path / "sweep" / "figures" / "deviation_by_noise.pdf").exists()
    assert "against noise" in (tmp_path / "sweep" / "report.html").read_text(encoding="utf-8")
    assert sorted(osim.join(tmp_path / "sweep").summary.noise.unique()) == [0.1, 0.2, 0.3]


def test_a_users_width_and_style_are_kept(result):
    with mpl.rc_context({"font.family": "monospace", "font.size": 11}):
        figure = plotting.tail(result, width=5.5, styled=False)
    assert figure.get_figwidth() == 5.5
    label = figure.axes[0].xaxis.label
    assert (label.get_fontfamily(), label.get_fontsize()) == (["monospace"], 11)


def test_saving_takes_a_suffix_and_leaves_a_users_figure_as_it_is(tmp_path):
    figure = Figure()
    figure.subplots().loglog([1, 100], [1, 100])
    plotting.save(figure, tmp_path / "own.svg")
    plotting.save(figure, tmp_path / "lam0.1")
    assert sorted(x.name for x in tmp_path.iterdir()) == ["lam0.1.pdf", "lam0.1.png", "own.svg"]
    assert all(tick.get_parse_math() for tick in figure.axes[0].get_xticklabels())
    assert b"/Type3" not in (tmp_path / "lam0.1.pdf").read_bytes()


def test_marks_lie_at_their_own_delta():
    result = osim.simulate(zero_one(osim.families.example1()), 50, 1, 1, [0.01, 0.1, 0.5], method="exact")
    for plot in (plotting.calibration, plotting.coverage):
        ax = plot(result).axes[0]
        marked = [line for line in ax.lines if line.get_marker() != "None"]
        assert marked
        assert all(
            line.get_transform() == ax.transData and set(line.get_xdata()) <= {0.01, 0.1, 0.5}
            for line in marked
        )


def test_two_sizes_give_no_slope_and_schedules_are_written_out(result):
    assert osim.fit_rates(result).slope.isna().all()
    assert not plotting.rates.data(result).series.str.contains("slope").any()
    laws = [str(osim.Power(*x)) for x in ((0.3, -0.5), (1, 0.25), (2, -1 / 3), (1, 0.5))]
    assert list(map(labels.schedule, laws)) == ["0.3/√n", "n¹⁄⁴", "2 n⁻¹⁄³", "√n"]


def test_a_ragged_sweep_is_drawn_along_its_longest_line(result):
    rows = result.summary
    kept = [(30, 0.01, 1), (100, 0.01, 1), (30, 0.1, 2), (100, 0.1, 1)]
    ragged = replace(result, summary=rows[pd.MultiIndex.from_frame(rows[["n", "lam", "R"]]).isin(kept)])
    assert plotting.deviation.data(ragged).query("series == 'mean'").x.tolist() == [30, 100]
    assert plotting.objective_by_R.needs(replace(ragged, summary=ragged.summary[ragged.summary.R == 1]))


def test_a_map_of_zeros_gives_way_to_a_sentence(tmp_path):
    osim.simulate(RAMP, **GRID | {"n": 1000}, bounds="hoeffding", out=tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.index("What was found") < page.index("was not seen to fail in any cell") < page.index("<img")
    assert not (tmp_path / "figures" / "pitfall_map.pdf").exists()
    assert page.count("Monte Carlo replicates per cell") == 1


def test_the_largest_ratio_says_that_its_samples_are_tilted():
    result = osim.simulate(RAMP, 30, 0.1, 2, bounds=[], method="rare_event", replicates=500)
    assert "largest of the tilted samples" in set(plotting.tightness.data(result).series)


def test_figures_and_slopes_show_open_brackets():
    problem = osim.Problem(osim.families.plane(4), osim.kernels.Gaussian(), RAMP.loss)
    cell = {"n": [20, 80, 320], "lam": 0.01, "R": 3, "bounds": 0.2, "replicates": 200}
    exact, open_ = (osim.simulate(problem, **cell, node_budget=x) for x in (10**5, 1))
    for plot, series in ((plotting.rates, "deviation"), (plotting.learning_curves, "oracle + 2")):
        truth, drawn = (rows[rows.series.str.startswith(series)] for rows in map(plot.data, (exact, open_)))
        assert (drawn.least < drawn.most).all()
        assert np.all((drawn.least.to_numpy() <= truth.y + 1e-12) & (truth.y <= drawn.most.to_numpy()))
    truth, fitted = (osim.fit_rates(x).iloc[0] for x in (exact, open_))
    assert fitted.slope_least < truth.slope < fitted.slope_most
    assert (exact.coverage["quantile"] <= open_.coverage.quantile_upper).all()
    assert " to " in osim.report.tables.coverage(open_).columns["ε / quantile"][0]


def test_the_default_run_tells_a_story(tmp_path):
    run("oracle-sim", "figures=false", "out=run", cwd=tmp_path)
    assert pd.read_csv(tmp_path / "run" / "coverage.csv").coverage.between(0.02, 0.99).mean() >= 0.1
