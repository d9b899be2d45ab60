"""Notes, figures and the terminal on results that are joined or grown."""

import io
from dataclasses import replace

from rich.console import Console
from support import RAMP

import oracle_sim as osim
from oracle_sim import plotting
from oracle_sim.report import terminal

QUICK = {"replicates": 64, "bounds": "hoeffding", "figures": False}


def test_a_kept_level_is_named_with_all_its_digits(tmp_path):
    osim.simulate(
        RAMP, 30, 0.1, 1, precision={"deviation_mean": 0.5}, confidence=0.999, out=tmp_path, **QUICK
    )
    osim.simulate(RAMP, 40, 0.1, 1, out=tmp_path, **QUICK)
    assert any("keep their 99.9% intervals" in note for note in osim.load(tmp_path).notes)


def test_a_statistic_named_as_a_setting_keeps_its_own_interval():
    def margin(replicate):
        return replicate.deviation

    result = osim.simulate(RAMP, [30, 40], 0.1, 1, statistics=margin, **QUICK)
    assert "margin" in osim.join(result).summary
    drawn = plotting.data(plotting.compare(result, "margin", "n"))
    assert drawn.y.between(drawn.low, drawn.high).all()


def test_the_terminal_shows_a_line_of_cells_that_have_no_estimator(tmp_path):
    osim.simulate(RAMP, list(range(30, 43)), 0.1, 1, estimator="none", out=tmp_path, **QUICK)
    osim.simulate(RAMP, 30, 0.2, 1, estimator="svm", out=tmp_path, **QUICK)
    terminal.show(osim.load(tmp_path), Console(file=(text := io.StringIO())))
    assert "13 of 14 rows" in text.getvalue()


def test_a_title_has_no_empty_part():
    result = osim.simulate(RAMP, [30, 40], 0.1, 1, estimator=["exact", "svm"], **QUICK)
    assert plotting.compare(result, "error", "S", by="n").axes[0].get_title() == "exact"


def test_upper_limits_name_their_bounds():
    result = osim.simulate(RAMP, [30, 40], 0.1, 1, 1e-3, replicates=64, bounds=["hoeffding", "weissman"])
    assert "upper limits: hoeffding, weissman" in set(plotting.calibration.data(result).series)
    apart = result.coverage.assign(log10_failure_high=-1.0 - result.coverage.index)
    series = set(plotting.calibration.data(replace(result, coverage=apart)).series)
    assert {"upper limits: hoeffding", "upper limits: weissman"} <= series
