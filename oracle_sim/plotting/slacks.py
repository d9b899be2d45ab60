"""Figures of how much room the inequality leaves."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from oracle_sim.checks import CLOSED_GAP
from oracle_sim.plotting import marks
from oracle_sim.plotting.plots import plot
from oracle_sim.results import axes, labels
from oracle_sim.results.bands import Spread, spread
from oracle_sim.results.result import Result
from oracle_sim.results.tables import CELL

_STEPS = (
    ("slack_fit_mean", "transfer the fit", "#0072B2", ""),
    ("slack_minimizer_mean", "minimize", "#F0E442", "...."),
    ("slack_comparator_mean", "transfer the comparator", "#56B4E9", "////"),
)


@plot("slack_mean")
def slack_distribution(result: Result, ax: Axes) -> str:
    """The distribution function of the slack, oracle + 2 × deviation − J(fit), which for the theorem's fit is
    never negative. It is read at the edges of bins at most 3% wide. Under Monte Carlo, shading is a {level}
    band."""
    x = axes.leading(result.summary)
    rows, held = axes.hold(result.summary, x)
    rows, reach = rows.iloc[marks.spread_out(len(rows), marks.MOST_CURVES)], []
    for place in range(len(rows)):
        row = rows.iloc[[place]]
        bins = row[CELL].merge(result.slack_histogram, on=CELL).sort_values("high")
        edges = np.column_stack([bins.low, bins.high.clip(upper=4)]).ravel()
        below, upper = (
            np.repeat(np.append(0, x.cumsum()), 2)[1:-1] for x in (bins.probability, bins.probability_upper)
        )
        # The true slack is at most its upper value, and at least the one found less the oracle's own gap.
        lower = (
            np.interp(edges + (row.oracle - row.oracle_lower).iloc[0], edges, below)
            if row.open_gaps.any()
            else below
        )
        look = marks.style(place)
        del look["marker"]
        label = axes.in_words(x, row[x].iloc[0])
        ax.plot(edges, below, label=label, **look)
        half = result.plan.method.band(row.replicates.iloc[0], 1 - result.plan.confidence) or 0
        low, high = (upper - half).clip(0), (np.maximum(lower, below) + half).clip(0, 1)
        ax.fill_between(edges, low, high, color=look["color"], alpha=0.25, linewidth=0)
        marks.note(ax, label, edges, below, low=low, high=high)
        central = edges[max(np.searchsorted(below, 1e-4) - 1, 0) : np.searchsorted(upper, 1 - 1e-4) + 1]
        reach += [central[0], central[-1], central[central > 1e-6].min(initial=1), *edges[edges < -1e-12]]
    marks.scale(ax, "x", reach, span=1e5)
    marks.scale(ax, "y", 0, log=False)
    ax.set(xlabel="slack", ylabel="P(slack ≤ value)")
    return held


@plot("slack_mean")
def slack_split(result: Result, ax: Axes) -> str:
    """The mean slack, split over the proof's three steps: from the fit's population objective to its
    empirical one, on to the comparator's, and back to the population. The total has its {level} interval."""
    x = axes.leading(result.summary)
    rows, held = axes.hold(result.summary, x)
    places, above, beneath = np.arange(len(rows)), np.zeros(len(rows)), np.zeros(len(rows))
    for column, label, colour, hatch in _STEPS:
        ax.bar(
            places,
            rows[column],
            0.7,
            np.where(rows[column] < 0, beneath, above),
            label=label,
            color=colour,
            hatch=hatch,
            edgecolor="black",
            linewidth=0.4,
        )
        marks.note(ax, label, rows[x], rows[column])
        above, beneath = above + rows[column].clip(lower=0), beneath + rows[column].clip(upper=0)
    total = spread(rows, "slack", result.plan.confidence)
    marks.series(
        ax, places, total, rows[x], label="total", **marks.TRUTH | {"linestyle": "none", "markersize": 2.5}
    )
    ticks = marks.spread_out(len(rows), 5)
    ax.set_xticks(ticks, [marks.tick(value) for value in rows[x].iloc[ticks]])
    marks.scale(ax, "y", above, log=False)
    ax.set(xlabel=marks.AXIS_LABELS[x], ylabel="mean slack", xlim=(-0.8, len(rows) - 0.2))
    return held


def _tile_text(value: float) -> str:
    if math.isnan(value):
        return ""
    if abs(value) < 1e-12:
        return "0"
    return "<.01" if 0 < value < 0.005 else f"{value:.2f}".replace("-", "−")


def _heat_map(
    result: Result, ax: Axes, column: str, label: str, interval: Callable[[pd.DataFrame], Any]
) -> str:
    """`interval` gives the two ends of the column's interval, for rows of the summary."""
    rows, held = axes.hold(result.summary, "lam", "R")
    table = rows.drop_duplicates(["lam", "R"]).pivot(index="R", columns="lam", values=column)
    low, high = interval(rows)
    marks.note(ax, label, rows.lam, rows.R, value=rows[column], low=low, high=high)
    top = table.max(axis=None) if table.max(axis=None) > 1e-12 else 1
    mesh = ax.pcolormesh(
        table.to_numpy(), cmap="cividis", vmin=min(0, table.min(axis=None)), vmax=top, edgecolors="face"
    )
    bar = ax.figure.colorbar(mesh, ax=ax, label=label, format=FuncFormatter(marks.tick))
    bar.outline.set_linewidth(0.6)
    for values, set_ticks, most in ((table.columns, ax.set_xticks, 5), (table.index, ax.set_yticks, 8)):
        ticks = marks.spread_out(len(values), most)
        set_ticks(np.add(ticks, 0.5), [marks.tick(values[i]) for i in ticks])
    if table.shape[1] <= 5 and table.shape[0] <= 10:
        for (i, j), value in np.ndenumerate(table.to_numpy()):
            ax.text(
                j + 0.5,
                i + 0.5,
                _tile_text(value),
                ha="center",
                va="center",
                color="white" if value < top / 2 else "black",
            )
    ax.set(xlabel=marks.AXIS_LABELS["lam"], ylabel=marks.AXIS_LABELS["R"])
    error = max((end - rows[column]).abs().max() for end in (low, high))
    return held + (f", error ≤ {marks.tick(float(f'{error:.2g}'))}" if error > 1e-12 else "")


@plot("slack_mean", several=("lam", "R"))
def slack_map(result: Result, ax: Axes) -> str:
    """The mean slack over λ and R. The title gives the farthest that any cell's {level} interval reaches."""
    return _heat_map(
        result,
        ax,
        "slack_mean",
        "mean slack",
        lambda rows: spread(rows, "slack", result.plan.confidence)[1:3],
    )


def _no_pitfall(result: Result) -> str | None:
    if result.summary.pitfall_rate.max() > 0:
        return None
    return (
        "With the deviation over the R-ball in place of the S-ball, the inequality was not seen to fail "
        f"in any cell: the probability is at most {labels.number(result.summary.pitfall_high.max(), 2)}."
    )


@plot("slack_mean", several=("lam", "R"), idle=_no_pitfall)
def pitfall_map(result: Result, ax: Axes) -> str:
    """The probability that the inequality fails with the deviation taken over the R-ball and not the S-ball.
    The title gives the n, and the farthest that any cell's {level} interval reaches."""
    by_n = result.summary.groupby("n").pitfall_rate.agg(["size", "max"]).assign(seen=lambda x: x["max"] > 0)
    ranked = by_n[by_n["size"] > 1].sort_values(["seen", "size", "max"], ascending=False, kind="stable")
    return _heat_map(
        result.select(n=ranked.index[0]),
        ax,
        "pitfall_rate",
        "pitfall rate",
        lambda rows: (rows.pitfall_low, rows.pitfall_high),
    )


def _no_ratio(result: Result) -> str | None:
    return None if result.has("ratio_max") else "The deviation was always 0, so there is no ratio to it."


@plot("slack_mean", idle=_no_ratio)
def tightness(result: Result, ax: Axes) -> str:
    """(J(fit) − oracle) / deviation, which for the theorem's fit is at most 2: its largest value, and the
    ratio of the two means, with {level} intervals of the numerator."""
    x, level = axes.leading(result.summary), result.plan.confidence
    rows = result.summary.sort_values("ratio_max", ascending=False).drop_duplicates(x).sort_values(x)
    marks.grid_axis(ax, x, rows[x])
    label = result.plan.method.extremes + ", by the proved deviation" * bool(rows.open_gaps.any())
    marks.series(ax, rows[x], rows.ratio_max, label=label, **marks.style(1))
    excess = spread(rows, "population_objective", level).plus(spread(rows, "oracle", level), -1)
    found, proved = (y.where(y > CLOSED_GAP) for y in (rows.deviation_mean, rows.deviation_upper_mean))
    ends = zip(excess[1:], (np.minimum, np.maximum) * 2, strict=True)
    ratio = Spread(excess.value / found, *(side(y / found, y / proved) for y, side in ends))
    marks.series(ax, rows[x], ratio, label="of the means", **marks.style(0))
    marks.level(ax, rows[x], 2, "the constant 2", marks.GUIDE)
    marks.scale(ax, "y", 0, log=False)
    ax.set_ylabel("(J(fit) − oracle) / deviation")
    others = [labels.SYMBOLS[axis] for axis in axes.varying(result.summary) if axis != x]
    return f"at the sharpest {' and '.join(others)}" if others else axes.hold(rows, x)[1]
