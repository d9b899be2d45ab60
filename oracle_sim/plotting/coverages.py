"""Figures that compare the bounds with the truth."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.transforms import Transform, offset_copy

from oracle_sim.plotting import marks
from oracle_sim.plotting.paper import plot
from oracle_sim.results import axes
from oracle_sim.results.result import Result

_SMALLEST_SHOWN = 1e-24
_OPEN: dict[str, Any] = {"markerfacecolor": "white"}


def _side_by_side(ax: Axes, place: int, count: int) -> Transform:
    """Shifts a series by a few points, so that equal values do not hide each other."""
    return offset_copy(
        ax.transData,
        ax.get_figure(root=True),
        x=min(4, 20 / count) * (place - (count - 1) / 2),
        units="points",
    )


@plot(bounds=True)
def coverage(result: Result, ax: Axes) -> str:
    """The probability that the deviation is at most each bound's ε, with its {level} interval, against the
    nominal level 1 − δ. Bounds are drawn side by side."""
    x = axes.leading(result.coverage)
    rows, held = axes.hold(result.coverage, x)
    marks.grid_axis(ax, x, rows[x])
    bounds = marks.by_bound(rows)
    for place, (own, look) in enumerate(bounds):
        shift = _side_by_side(ax, place, len(bounds))
        look["linestyle"] = "none"
        ax.plot(own[x], own.coverage.fillna(own.coverage_low), transform=shift, **look)
        ax.vlines(
            own[x], own.coverage_low, own.coverage_high, color=look["color"], linewidth=0.8, transform=shift
        )
    if x == "delta":
        nominal = np.geomspace(rows.delta.min(), rows.delta.max())
        ax.plot(nominal, 1 - nominal, label="nominal 1 − δ", **marks.GUIDE)
    else:
        ax.axhline(1 - rows.delta.iloc[0], label="nominal 1 − δ", **marks.GUIDE)
    depth = max(1 - rows.coverage_low.min(), rows.delta.max())
    marks.scale(ax, "y", rows.coverage, log=False)
    ax.set(ylim=(1 - 1.1 * depth, 1 + 0.08 * depth), ylabel="coverage")
    return held


@plot(bounds=True)
def calibration(result: Result, ax: Axes) -> str:
    """The true probability that each bound fails, with its {level} interval, beside the nominal δ. A valid
    bound lies below the grey line. Open triangles are upper limits, and the shaded region is unresolved."""
    x = "delta" if result.coverage.delta.nunique() > 1 else axes.leading(result.coverage)
    rows, held = axes.hold(result.coverage, x)
    shown = rows.resolved & (rows.failure >= _SMALLEST_SHOWN)
    limits = rows.failure_high[~shown & (rows.failure_high >= _SMALLEST_SHOWN)]
    least = np.nanmin([rows.failure[shown].min(), limits.min(), rows.delta.min() / 100])
    limit = rows.failure_high.where(rows.failure_high >= _SMALLEST_SHOWN, least / 3).where(~shown)
    kinds = (
        ("v", "upper limit", ~shown & (rows.failure_high > 0)),
        ("x", "exactly 0", rows.failure_high == 0),
    )
    marks.grid_axis(ax, x, rows[x])
    marks.scale(ax, "y", least / 5, rows.delta, rows.failure_high[shown], limit, span=1e100)
    bounds = marks.by_bound(rows)
    for place, (own, look) in enumerate(bounds):
        ends = (own[column].where(shown) for column in ("failure", "failure_low", "failure_high"))
        marks.series(ax, own[x], *ends, **look)
        shift = _side_by_side(ax, place, len(bounds))
        for marker, _, chosen in kinds:
            ax.plot(
                own[x], limit.where(chosen)[own.index], marker, color=look["color"], transform=shift, **_OPEN
            )
    nominal = ax.get_xlim() if x == "delta" else [rows.delta.iloc[0]] * 2
    ax.plot(ax.get_xlim(), nominal, label="failure = δ", **marks.GUIDE)
    for marker, label, chosen in kinds:
        if chosen.any():
            ax.plot([], [], marker, color="0.3", label=label, **_OPEN)
    if not rows.resolved.all():
        top = max(rows.failure_high[~rows.resolved].min(), least / 3)
        ax.axhspan(ax.get_ylim()[0], top, color="0.9", linewidth=0, zorder=0, label="unresolved")
    ax.set_ylabel("true failure probability")
    return held


def _ratios(ax: Axes, rows: pd.DataFrame, x: str, vacuous_epsilon: pd.Series, label: str) -> None:
    marks.grid_axis(ax, x, rows[x])
    for own, look in marks.by_bound(rows):
        marks.series(ax, own[x], own.epsilon_ratio, own.epsilon_ratio_low, own.epsilon_ratio_high, **look)
        ax.plot(
            own[x], own.epsilon_ratio_low.where(own.epsilon_ratio.isna()), "^", color=look["color"], **_OPEN
        )
    ax.axhline(1, label="true quantile", **marks.GUIDE)
    known = rows.epsilon_ratio.notna()
    if not known.all():
        ax.plot([], [], "^", color="0.3", label="lower limit", **_OPEN)
    marks.scale(ax, "y", 1, rows.epsilon_ratio, rows.epsilon_ratio_low, rows.epsilon_ratio_high[known])
    line = (vacuous_epsilon / rows["quantile"])[rows.drop_duplicates(x).index]
    if (line < ax.get_ylim()[1]).any():
        marks.vacuous(ax, rows[x][line.index], line, label)
    ax.set_ylabel("ε / true 1 − δ quantile")


@plot(bounds=True)
def epsilon_ratio(result: Result, ax: Axes) -> str:
    """Each bound's ε over the deviation's true 1 − δ quantile, with its {level} interval. The bound is
    vacuous where oracle + 2ε ≥ 1."""
    x = axes.leading(result.coverage)
    rows, held = axes.hold(result.coverage, x)
    _ratios(ax, rows, x, (1 - rows.oracle) / 2, "vacuous above")
    return held


@plot(bounds=True, several=("S",))
def epsilon_ratio_by_radius(result: Result, ax: Axes) -> str:
    """Each bound's ε over the deviation's true 1 − δ quantile, with its {level} interval, against the radius
    S = max(R, 1/√λ). Where 2ε ≥ 1 the bound is vacuous for every oracle."""
    rows, held = axes.hold(result.coverage, "S", "lam", "R")
    rows = rows.drop_duplicates(["S", "bound"])
    _ratios(ax, rows, "S", pd.Series(0.5, rows.index), "2ε = 1")
    return held
