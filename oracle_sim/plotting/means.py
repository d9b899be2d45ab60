"""Figures of the inequality's two sides along one axis of the grid."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from oracle_sim.plotting import marks
from oracle_sim.plotting.paper import Plot, plot
from oracle_sim.results import axes, labels
from oracle_sim.results.rates import decaying, slope
from oracle_sim.results.result import Result
from oracle_sim.results.tables import CELL
from oracle_sim.statistics.kinds import Statistic

_RATE_NAMES = {
    "excess_bound": "bound − Bayes",
    "deviation": "deviation",
    "excess_risk": "risk − Bayes",
    "excess_objective": "J(fit) − oracle",
}


def _with_bounds(result: Result, rows: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """The coverage rows of these cells at one delta, and that delta in words."""
    own = rows[CELL].merge(result.coverage, on=CELL)
    if own.empty:
        return own, ""
    held, text = axes.hold(own, "n", "lam", "R")
    return held, f", {text}"


@plot()
def deviation(result: Result, ax: Axes) -> str:
    """The uniform deviation over the S-ball: its mean, with a {level} interval, and the band between its 5%
    and 95% quantiles, beside each bound's ε. The bound is vacuous where oracle + 2ε ≥ 1."""
    x = axes.leading(result.summary)
    rows, held = axes.hold(result.summary, x)
    bounds, delta = _with_bounds(result, rows)
    marks.grid_axis(ax, x, rows[x])
    low = rows.deviation_q05.where(rows.deviation_q05 > 1e-5 * rows.deviation_max, 0)  # the first bin holds 0
    high = rows.deviation_q95.fillna(rows.deviation_max)
    high = high.where(rows.open_gaps == 0, rows.deviation_q95_high)
    if len(rows) > 1:
        ax.fill_between(rows[x], low, high, color="0.82", linewidth=0, label="5% to 95%")
    else:
        ax.vlines(rows[x], low, high, color="0.82", linewidth=9, label="5% to 95%")
    marks.series(ax, rows[x], *marks.mean(result, rows, "deviation"), label="mean", **marks.TRUTH)
    for own, look in marks.by_bound(bounds):
        ax.plot(own[x], own.epsilon, **look)
    marks.vacuous(ax, rows[x], (1 - rows.oracle) / 2)
    marks.scale(ax, "y", low, high, rows.deviation_mean, bounds.epsilon, (1 - rows.oracle) / 2)
    ax.set_ylabel("deviation and ε")
    return held + delta


@plot(several=("n",))
def rates(result: Result, ax: Axes) -> str:
    """Means against n, with {level} intervals. The bound is oracle + 2 × deviation, and J is the penalized
    population risk. The legend gives each log-log slope with its standard error, if the mean is positive."""
    rows, held = axes.hold(result.summary, "n")
    marks.grid_axis(ax, "n", rows.n)
    means = decaying(result, rows)
    for place, (name, label) in enumerate(_RATE_NAMES.items()):
        fit = slope(rows.n, *means[name].values(rows))
        if not math.isnan(fit["slope"]):
            label += f", slope {labels.with_error(fit['slope'], fit['slope_se'])}".replace("-", "−")
        marks.series(
            ax,
            rows.n,
            *(means[name].of(y) for y in marks.mean(result, rows, means[name].name)),
            label=label,
            **marks.style(place),
        )
    marks.scale(ax, "y", *(x.values(rows)[0] for x in means.values()), span=1e5)
    ax.set_ylabel("mean")
    return held


def _objective(result: Result, ax: Axes, x: str) -> str:
    rows, held = axes.hold(result.summary, x)
    bounds, delta = _with_bounds(result, rows)
    marks.grid_axis(ax, x, rows[x])
    each = bounds.assign(fails=bounds.failure_low > bounds.delta).groupby("bound")
    valid = each.epsilon.mean()[~each.fails.any()]
    if len(valid):
        name = valid.idxmin()
        best = bounds[bounds.bound == name]
        ax.plot(best[x], best.oracle + 2 * best.epsilon, label=f"oracle + 2ε ({name})", **marks.style(2))
    ends = zip(
        (rows.oracle, rows.oracle_lower, rows.oracle), marks.mean(result, rows, "deviation"), strict=True
    )
    right_side = (oracle + 2 * deviation for oracle, deviation in ends)
    marks.series(ax, rows[x], *right_side, label="oracle + 2 × deviation", **marks.style(1))
    oracle = marks.style(0) | {"markerfacecolor": "white", "markersize": 6}
    marks.series(ax, rows[x], rows.oracle, rows.oracle_lower, rows.oracle, label="oracle", **oracle)
    fitted = marks.mean(result, rows, "population_objective")
    marks.series(ax, rows[x], *fitted, label="J(fit)", **marks.TRUTH | {"markersize": 2.8, "linewidth": 0.8})
    ax.axhline(1, label="vacuous above", **marks.VACUOUS)
    heights = np.concatenate([line.get_ydata() for line in ax.lines])
    marks.scale(ax, "y", heights, log=heights.max() > 5)
    ax.set_ylabel("penalized population risk J")
    return held + delta


@plot(several=("lam",))
def objective_by_lam(result: Result, ax: Axes) -> str:
    """The fit's mean penalized risk, the oracle, and the oracle plus twice the mean deviation or twice the
    smallest ε that holds, against the penalty. Bars are {level} intervals."""
    return _objective(result, ax, "lam")


@plot(several=("R",))
def objective_by_R(result: Result, ax: Axes) -> str:
    """The fit's mean penalized risk, the oracle, and the oracle plus twice the mean deviation or twice the
    smallest ε that holds, against the comparators' radius. Bars are {level} intervals."""
    return _objective(result, ax, "R")


def of_statistic(statistic: Statistic) -> Plot:
    """The figure of a user's own statistic."""

    def draw(result: Result, ax: Axes) -> str:
        x = axes.leading(result.summary)
        rows, held = axes.hold(result.summary, x)
        value = rows[statistic.column]
        ends = [rows.get(statistic.name + ending, value) for ending in ("_low", "_high")]
        if "_mcse" in statistic.endings:
            ends = list(marks.mean(result, rows, statistic.name)[1:])
        marks.grid_axis(ax, x, rows[x])
        marks.series(ax, rows[x], value, *ends, **marks.TRUTH)
        marks.scale(ax, "y", value, log=False)
        ax.set_ylabel(f"{statistic.title} ({statistic.endings[0][1:]})", parse_math=False)
        return held

    interval = ", with its {level} interval" * ("_low" in statistic.endings)
    draw.__name__, draw.__doc__ = f"statistic_{statistic.name}", f"The column {statistic.column}{interval}."
    return plot()(draw)
