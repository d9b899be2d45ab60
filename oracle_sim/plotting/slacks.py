"""Figures of how much room the inequality leaves."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from oracle_sim.plotting import marks
from oracle_sim.plotting.paper import plot
from oracle_sim.results import axes, labels
from oracle_sim.results.result import Result
from oracle_sim.results.tables import CELL

_MOST_CURVES = 5
_STEPS = (
    ("slack_fit_mean", "transfer the fit", "#0072B2", ""),
    ("slack_minimizer_mean", "minimize", "#F0E442", "...."),
    ("slack_comparator_mean", "transfer the comparator", "#56B4E9", "////"),
)


def _spread_out(count: int, most: int) -> list[int]:
    return list(range(0, count, math.ceil(count / most)))


@plot()
def slack_distribution(result: Result, ax: Axes) -> str:
    """The distribution function of the slack, oracle + 2 × deviation − J(fit), which the theorem keeps at or
    above 0. It is read at the edges of bins at most 3% wide. Under Monte Carlo, shading is a {level} band."""
    x = axes.leading(result.summary)
    rows, held = axes.hold(result.summary, x)
    rows, reach = rows.iloc[_spread_out(len(rows), _MOST_CURVES)], []
    for place in range(len(rows)):
        row = rows.iloc[[place]]
        bins = row[CELL].merge(result.slack_histogram, on=CELL).sort_values("high")
        edges = np.column_stack([bins.low, bins.high.clip(upper=4)]).ravel()
        below = np.repeat(np.append(0, bins.probability.cumsum()), 2)[1:-1]
        look = marks.style(place)
        del look["marker"]
        ax.plot(edges, below, label=f"{labels.SYMBOLS[x]} = {marks.tick(row[x].iloc[0])}", **look)
        if half := result.plan.method.band(row.replicates.iloc[0], 1 - result.plan.confidence):
            ax.fill_between(
                edges,
                (below - half).clip(0),
                (below + half).clip(0, 1),
                color=look["color"],
                alpha=0.25,
                linewidth=0,
            )
        central = edges[np.searchsorted(below, 1e-4) - 1 : np.searchsorted(below, 1 - 1e-4) + 1]
        reach += [central[0], central[-1], central[central > 1e-6].min(initial=1), *edges[edges < -1e-12]]
    marks.scale(ax, "x", reach, span=1e5)
    marks.scale(ax, "y", 0, log=False)
    ax.set(xlabel="slack", ylabel="P(slack ≤ value)")
    return held


@plot()
def slack_split(result: Result, ax: Axes) -> str:
    """The mean slack, split over the proof's three steps: from the fit's population objective to its
    empirical one, on to the comparator's, and back to the population. The total has its {level} interval."""
    x = axes.leading(result.summary)
    rows, held = axes.hold(result.summary, x)
    places, bottom = np.arange(len(rows)), np.zeros(len(rows))
    for column, label, colour, hatch in _STEPS:
        ax.bar(
            places,
            rows[column],
            0.7,
            bottom,
            label=label,
            color=colour,
            hatch=hatch,
            edgecolor="black",
            linewidth=0.4,
        )
        bottom += rows[column].to_numpy()
    ax.vlines(places, *marks.mean(result, rows, "slack")[1:], color="black", linewidth=0.8)
    ticks = _spread_out(len(rows), 5)
    ax.set_xticks(ticks, [marks.tick(value) for value in rows[x].iloc[ticks]])
    marks.scale(ax, "y", bottom, log=False)
    ax.set(xlabel=marks.AXIS_LABELS[x], ylabel="mean slack", xlim=(-0.8, len(rows) - 0.2))
    return held


def _tile_text(value: float) -> str:
    if math.isnan(value):
        return ""
    if abs(value) < 1e-12:
        return "0"
    return "<.01" if value < 0.005 else f"{value:.2f}"


def _heat_map(
    result: Result, ax: Axes, column: str, label: str, interval: Callable[[pd.DataFrame], Any]
) -> str:
    """`interval` gives the two ends of the column's interval, for rows of the summary."""
    rows, held = axes.hold(result.summary, "lam", "R")
    table = rows.drop_duplicates(["lam", "R"]).pivot(index="R", columns="lam", values=column)
    top = table.max(axis=None) if table.max(axis=None) > 1e-12 else 1
    mesh = ax.pcolormesh(
        table.to_numpy(), cmap="cividis", vmin=min(0, table.min(axis=None)), vmax=top, edgecolors="face"
    )
    bar = ax.figure.colorbar(mesh, ax=ax, label=label, format=FuncFormatter(marks.tick))
    bar.outline.set_linewidth(0.6)
    for values, set_ticks, most in ((table.columns, ax.set_xticks, 5), (table.index, ax.set_yticks, 8)):
        ticks = _spread_out(len(values), most)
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
    error = max((end - rows[column]).abs().max() for end in interval(rows))
    return held + (f", error ≤ {marks.tick(float(f'{error:.2g}'))}" if error > 1e-12 else "")


@plot(several=("lam", "R"))
def slack_map(result: Result, ax: Axes) -> str:
    """The mean slack over λ and R. The title gives the widest half of any cell's {level} interval."""
    return _heat_map(
        result,
        ax,
        "slack_mean",
        "mean slack",
        lambda rows: marks.mean(result, rows, "slack")[1:],
    )


@plot(several=("lam", "R"))
def pitfall_map(result: Result, ax: Axes) -> str:
    """How often the inequality fails if the deviation is taken over the R-ball and not the S-ball, at the n
    where that is likeliest. The title gives the widest half of any cell's {level} interval."""
    by_n = result.summary.groupby("n").pitfall_rate.agg(["size", "max"])
    result = result.select(n=by_n.sort_values(["size", "max"], ascending=False, kind="stable").index[0])
    return _heat_map(
        result, ax, "pitfall_rate", "pitfall rate", lambda rows: (rows.pitfall_low, rows.pitfall_high)
    )


@plot()
def tightness(result: Result, ax: Axes) -> str:
    """(J(fit) − oracle) / deviation, which the theorem keeps at or below 2: its largest value in any sample
    seen, and the ratio of the two means, with {level} intervals of the numerator."""
    x = axes.leading(result.summary)
    rows = result.summary.sort_values("ratio_max", ascending=False).drop_duplicates(x).sort_values(x)
    marks.grid_axis(ax, x, rows[x])
    ax.plot(rows[x], rows.ratio_max, label="largest", **marks.style(1))
    excess = [y - rows.oracle for y in marks.mean(result, rows, "population_objective")]
    marks.series(
        ax,
        rows[x],
        *(y / rows.deviation_mean.where(rows.deviation_mean > 1e-12) for y in excess),
        label="of the means",
        **marks.style(0),
    )
    ax.axhline(2, label="the constant 2", **marks.GUIDE)
    marks.scale(ax, "y", 0, log=False)
    ax.set_ylabel("(J(fit) − oracle) / deviation")
    others = [labels.SYMBOLS[axis] for axis in axes.varying(result.summary) if axis != x]
    return f"at the sharpest {' and '.join(others)}" if others else axes.hold(rows, x)[1]
