"""Scales and series that the figures share."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator, NullLocator
from numpy.typing import ArrayLike
from scipy.special import ndtri

from oracle_sim.bounds import BUILT_IN
from oracle_sim.results import labels
from oracle_sim.results.bands import band
from oracle_sim.results.result import Result
from oracle_sim.statistics.kinds import Mean

# From Okabe and Ito's palette. Each series also has its own marker and dashes, which survive in grey.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555")
_MARKERS = "os^DPX*hp<>"
_DASHES = ("-", (0, (4, 1.5)), (0, (5, 1.2, 1, 1.2)), (0, (1.2, 1.2)), (0, (7, 2)))
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
AXIS_LABELS = {
    "n": "sample size n",
    "lam": "penalty λ",
    "R": "comparator radius R",
    "S": "radius S",
    "delta": "nominal δ",
}
TRUTH: dict[str, Any] = {"color": "black", "marker": "o", "linestyle": "-"}
GUIDE: dict[str, Any] = {"color": "0.45", "linewidth": 0.7, "zorder": 1}
VACUOUS: dict[str, Any] = {"color": "0.2", "linewidth": 0.9, "linestyle": (0, (1, 2)), "zorder": 1}


def style(index: int) -> dict[str, Any]:
    choices = {"color": _COLOURS, "marker": _MARKERS, "linestyle": _DASHES}
    return {key: values[index % len(values)] for key, values in choices.items()}


def by_bound(rows: pd.DataFrame) -> list[tuple[pd.DataFrame, dict[str, Any]]]:
    """Each bound's rows, with its label and style. A built-in bound looks the same in every figure."""
    order = list(dict.fromkeys([*BUILT_IN, *rows.bound]))
    # matplotlib leaves a label that starts with an underscore out of the legend; the space is stripped later.
    return [
        (own, style(order.index(name)) | {"label": f" {name}"})
        for name, own in rows.groupby("bound", sort=False)
    ]


def tick(value: float, _: object = None) -> str:
    mantissa, _, exponent = labels.number(value).replace("100000", "1e5").partition("e")
    power = f"{mantissa}·10{exponent.translate(_SUPERSCRIPTS)}" if exponent else mantissa
    return (power.replace("1·", "") if mantissa in ("1", "-1") else power).replace("-", "−")


def _decades(low: float, high: float, most: int) -> list[float]:
    first, last = math.floor(math.log10(low)), math.ceil(math.log10(high))
    for steps in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
        ticks = [x for k in range(first, last + 1) for step in steps if low <= (x := step * 10.0**k) <= high]
        if len(ticks) <= most:
            break
    return ticks[:: -math.ceil(len(ticks) / most)] if ticks else [low]


def scale(ax: Axes, which: str, *values: ArrayLike, log: bool = True, span: float = 1e7) -> None:
    """Fit the "x" or "y" axis to the values. A log axis turns linear around 0 if any is 0 or negative,
    or below the largest over `span`, so that none vanishes."""
    flat = np.concatenate([np.ravel(np.asarray(x, float)) for x in values])
    flat = flat[np.isfinite(flat)]
    axis, sizes = getattr(ax, f"{which}axis"), np.abs(flat)
    set_scale, set_limits = getattr(ax, f"set_{which}scale"), getattr(ax, f"set_{which}lim")
    most = 5 if which == "x" else 6
    if not log or sizes.max(initial=0) < 1e-12:
        axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(FuncFormatter(lambda x, _: f"{round(x, 12) + 0:.8g}".replace("-", "−")))
        return
    smallest = sizes[sizes > sizes.max() / span].min()
    if flat.min() >= smallest:
        set_scale("log")
        pad = max((flat.max() / smallest) ** 0.06, 1.25)
        set_limits(smallest / pad, flat.max() * pad)
        ticks = _decades(smallest / pad, flat.max() * pad, most)
    else:
        linear = 10.0 ** math.floor(math.log10(smallest) + 0.05)
        low, high = min(2 * flat.min(), -0.3 * linear), max(2 * flat.max(), 0.3 * linear)
        height = sum(math.log10(max(end / linear, 1)) for end in (-low, high))
        stride = math.ceil((height + 1) / (most - 1))
        set_scale("symlog", linthresh=linear, linscale=0.9 * stride)
        set_limits(low, high)
        powers = [sign * linear * 10.0**k for k in range(0, 40, stride) for sign in (1, -1)]
        ticks = [0, *(x for x in powers if low <= x <= high)]
    axis.set_major_locator(FixedLocator(sorted(ticks)))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(tick))


def grid_axis(ax: Axes, name: str, values: pd.Series) -> None:
    """The x axis for one of the grid's, ticked at its own values if they are few and far apart."""
    scale(ax, "x", values, span=1e100)
    ax.set_xlabel(AXIS_LABELS[name])
    distinct = np.unique(values)
    places = (ax.transScale + ax.transLimits).transform(np.column_stack([distinct, np.ones(len(distinct))]))[
        :, 0
    ]
    if (np.diff(places) > 0.15).all():
        ax.xaxis.set_major_locator(FixedLocator(distinct.tolist()))


def series(ax: Axes, x: ArrayLike, value: ArrayLike, low: ArrayLike, high: ArrayLike, **look: Any) -> None:
    """A line with an interval at each point."""
    ax.plot(np.asarray(x), np.asarray(value), **look)
    ax.vlines(np.asarray(x), np.asarray(low), np.asarray(high), color=look["color"], linewidth=0.8)


def mean(result: Result, rows: pd.DataFrame, name: str) -> tuple[pd.Series, pd.Series, pd.Series]:
    """A mean with its normal interval, around all that open brackets leave possible.

    Where it was never seen to vary, the interval is the table's.
    """
    value, mcse, low, high = (rows[name + ending] for ending in Mean.endings)
    half, (least, most) = -ndtri((1 - result.plan.confidence) / 2) * mcse, band(rows, name)
    return value, (least - half).where(mcse > 1e-12, low), (most + half).where(mcse > 1e-12, high)


def vacuous(ax: Axes, x: pd.Series, level: pd.Series, label: str = "vacuous above") -> None:
    """The line above which the right side of the inequality is 1 or more."""
    if x.nunique() > 1:
        ax.plot(x.to_numpy(), level.to_numpy(), label=label, **VACUOUS)
    else:
        ax.axhline(level.iloc[0], label=label, **VACUOUS)
