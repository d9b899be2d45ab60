"""Figures that compare the bounds with the truth."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from oracle_sim.checks import CLOSED_GAP
from oracle_sim.plotting import marks
from oracle_sim.plotting.plots import plot
from oracle_sim.results import axes, labels
from oracle_sim.results.bands import Spread
from oracle_sim.results.result import Result
from oracle_sim.results.tables import CELL

_MOST_NAMED = 2  # bounds in one entry of a legend
_DEPTH = 1e-8
_SEVERAL = {"color": "0.3", "marker": "o", "linestyle": "-"}


def _merged(rows: pd.DataFrame, x: str, *columns: str) -> list[tuple[pd.DataFrame, dict[str, Any]]]:
    """Bounds that would hide each other are drawn once, under all their names."""
    groups: dict[bytes, list[tuple[pd.DataFrame, dict[str, Any]]]] = {}
    for own, look in marks.by_bound(rows):
        groups.setdefault(own[[x, *columns]].to_numpy(float).round(4).tobytes(), []).append((own, look))

    def label(group: list[tuple[pd.DataFrame, dict[str, Any]]]) -> str:
        if len(group) > _MOST_NAMED and len(group) == max(map(len, groups.values())):
            return f"{'the other' if len(groups) > 1 else 'all'} {len(group)} bounds"
        return ",".join(look["label"] for _, look in group)

    ordered = sorted(groups.values(), key=lambda group: len(group) > 1)
    return [
        (group[0][0], group[0][1] | (_SEVERAL if len(group) > _MOST_NAMED else {}) | {"label": label(group)})
        for group in ordered
    ]


def _never_failed(result: Result, x: str | None = None) -> str | None:
    rows = axes.hold(result.coverage, x or axes.leading(result.coverage))[0]
    if (rows.log10_failure > -np.inf).any():
        return None
    return (
        "At the middle of the grid no bound was seen to fail: each failure probability is at most "
        f"{labels.number(rows.failure_high.max(), 2)}."
    )


@plot("coverage", idle=_never_failed)
def coverage(result: Result, ax: Axes) -> str:
    """The probability that the deviation is at most each bound's ε, with its {level} interval, against the
    nominal level 1 − δ."""
    x = axes.leading(result.coverage)
    rows, held = axes.hold(result.coverage, x)
    rows = rows.assign(coverage=rows.coverage.fillna(rows.coverage_low))
    marks.grid_axis(ax, x, rows[x])
    # Within a hair of 1, one line stands for all.
    for own, look in _merged(
        rows.assign(seen=rows.coverage.where(rows.coverage < 1 - rows.delta / 50, 1)), x, "seen"
    ):
        marks.series(ax, own[x], _bracketed(own, "coverage"), **look)
    levels = rows.drop_duplicates(x)
    along = pd.Series(np.geomspace(*rows.delta.agg(["min", "max"]))) if x == "delta" else levels[x]
    marks.level(ax, along, 1 - (along if x == "delta" else levels.delta), "nominal 1 − δ", marks.GUIDE)
    depth = max(1 - rows.coverage_low.min(), rows.delta.max())
    marks.scale(ax, "y", rows.coverage, log=False)
    ax.set(ylim=(1 - 1.1 * depth, 1 + 0.08 * depth), ylabel="coverage")
    return held


def _bracketed(rows: pd.DataFrame, name: str) -> Spread:
    """With the undecided replicates' share of its interval as its band."""
    value, high = rows[name], rows[f"{name}_high"]
    most = (value + rows.undecided / rows.replicates).clip(upper=high)
    return Spread(value, rows[f"{name}_low"], high, value, most)


def _calibration_axis(result: Result) -> str:
    return "delta" if result.coverage.delta.nunique() > 1 else axes.leading(result.coverage)


def _powers_axis(ax: Axes) -> None:
    """For heights that are logarithms, which no depth can underflow."""
    ax.yaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    power = FuncFormatter(lambda y, _: "10" + f"{y:g}".translate(labels.SUPERSCRIPTS) if y else "1")
    ax.yaxis.set_major_formatter(power)
    ax.set_ylim(top=min(ax.get_ylim()[1], -0.03 * ax.get_ylim()[0]))


def _upper_limits(ax: Axes, rows: pd.DataFrame, x: str) -> None:
    """Limits that coincide, as under plain Monte Carlo, are drawn once, under all their bounds' names."""
    each, distinct = marks.by_bound(rows), rows.drop_duplicates([x, "log10_failure_high"])
    if len(each) > 1 and distinct[x].is_unique:
        each = [(distinct, _SEVERAL | {"label": ",".join(look["label"] for _, look in each)})]
    for own, look in each:
        triangles = {"marker": "v", "linestyle": "none", "label": f"upper limits:{look['label']}"}
        marks.series(ax, own[x], own.log10_failure_high, **look | marks.OPEN | triangles)


@plot("coverage", idle=lambda result: _never_failed(result, _calibration_axis(result)))
def calibration(result: Result, ax: Axes) -> str:
    """The true probability that each bound fails, with its {level} interval, beside the nominal δ. A valid
    bound lies below the grey line. Open triangles are upper limits, where too few failures were seen. A
    probability of exactly 0 is not drawn."""
    x = _calibration_axis(result)
    rows, held = axes.hold(result.coverage, x)
    marks.grid_axis(ax, x, rows[x])
    seen, ends = rows.log10_failure > -np.inf, ["log10_failure", "log10_failure_low", "log10_failure_high"]
    limits = rows[~seen & (rows.log10_failure_high > -np.inf)]
    floor = min([*rows.log10_failure[seen], *limits.log10_failure_high, np.log10(rows.delta.min())]) - 1
    for own, look in marks.by_bound(rows[seen.groupby(rows.bound).transform("any")]):
        shown = (own[end].where(seen).clip(lower=floor) for end in ends)
        marks.series(ax, own[x], Spread.of(*shown), **look)
    _upper_limits(ax, limits, x)
    levels = rows.drop_duplicates(x)
    marks.level(ax, levels[x], np.log10(levels.delta), "failure = δ", marks.GUIDE)
    _powers_axis(ax)
    ax.set_ylabel("true failure probability")
    return held


def _ratios(ax: Axes, rows: pd.DataFrame, x: str, vacuous_epsilon: pd.Series, label: str) -> None:
    marks.grid_axis(ax, x, rows[x])
    for own, look in marks.by_bound(rows):
        ratio, low, high = own.epsilon_ratio, own.epsilon_ratio_low, own.epsilon_ratio_high
        marks.series(ax, own[x], Spread(ratio, low, high, own.epsilon / own.quantile_upper, ratio), **look)
        if ratio.isna().any():
            ax.plot(own[x], low.where(ratio.isna()), "^", color=look["color"], **marks.OPEN)
    levels, known = rows.drop_duplicates(x), rows.epsilon_ratio.notna()
    marks.level(ax, levels[x], 1, "true quantile", marks.GUIDE)
    if not known.all():
        ax.plot([], [], "^", color="0.3", label="lower limit", **marks.OPEN)
    marks.scale(ax, "y", 1, rows.epsilon_ratio, rows.epsilon_ratio_low, rows.epsilon_ratio_high[known])
    line = vacuous_epsilon[levels.index] / levels["quantile"]
    if (line < ax.get_ylim()[1]).any():
        marks.level(ax, levels[x], line, label, marks.VACUOUS)
    ax.set_ylabel("ε / true 1 − δ quantile")


@plot("coverage")
def epsilon_ratio(result: Result, ax: Axes) -> str:
    """Each bound's ε over the deviation's true 1 − δ quantile, with its {level} interval. The bound is
    vacuous where oracle + 2ε ≥ 1."""
    x = axes.leading(result.coverage)
    rows, held = axes.hold(result.coverage, x)
    _ratios(ax, rows, x, (1 - rows.oracle) / 2, "vacuous above")
    return held


@plot("coverage", several=("S",))
def epsilon_ratio_by_radius(result: Result, ax: Axes) -> str:
    """Each bound's ε over the deviation's true 1 − δ quantile, with its {level} interval, against the radius
    S = max(R, 1/√λ). Where 2ε ≥ 1 the bound is vacuous for every oracle."""
    rows, held = axes.hold(result.coverage, "S", "lam", "R")
    rows = rows.drop_duplicates(["S", "bound"])
    _ratios(ax, rows, "S", pd.Series(0.5, rows.index), "2ε = 1")
    return held


def _always_zero(result: Result) -> str | None:
    return None if result.summary.deviation_max.max() > CLOSED_GAP else "The deviation was 0 in every sample."


@plot("deviation_mean", idle=_always_zero)
def tail(result: Result, ax: Axes) -> str:
    """The probability that the deviation exceeds ε, with its {level} interval shaded. Each mark is a bound's
    promise, that its ε is exceeded with probability at most δ: it is kept if the mark lies on or above the
    curve. A bound that reads the sample has no one ε, and is left out."""
    cell, held = axes.hold(result.summary)
    rows = cell[CELL].merge(result.tail, on=CELL).dropna(subset="probability").query("probability > 0")
    # Far below the deepest promise the curve would squash the rest.
    rows = rows[rows.probability > _DEPTH * result.coverage.delta.min()] if len(result.coverage) else rows
    label = "P(deviation > ε)" + ", at most" * bool(cell.open_gaps.any())
    ax.plot(rows.epsilon, rows.probability, color="black", label=label)
    ax.fill_between(rows.epsilon, rows.probability_low, rows.probability_high, color="0.8", linewidth=0)
    marks.note(
        ax, label, rows.epsilon, rows.probability, low=rows.probability_low, high=rows.probability_high
    )
    promises = cell[CELL].merge(result.coverage, on=CELL)
    if len(promises):
        promises = promises[[not result.plan.bounds[name].reads_sample for name in promises.bound]]
    for own, look in marks.by_bound(promises):
        marks.series(ax, own.epsilon, own.delta, **look | ({"linestyle": "none"} if len(own) == 1 else {}))
    widths = [*rows.epsilon[rows.epsilon > rows.epsilon.max() / 20], *promises.get("epsilon", [])]
    marks.scale(ax, "x", widths, log=max(widths, default=0) > 8 * min(widths, default=0))
    marks.scale(ax, "y", 1, rows.probability, promises.get("delta", 1), span=1e300)
    ax.set(xlabel="ε", ylabel="probability", ylim=(ax.get_ylim()[0], min(ax.get_ylim()[1], 3)))
    return held
