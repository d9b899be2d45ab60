"""Scales and series that the figures share."""

import math
from collections.abc import Iterable
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator, NullLocator
from numpy.typing import ArrayLike

from oracle_sim.bounds import BUILT_IN
from oracle_sim.checks import CLOSED_GAP
from oracle_sim.errors import InputError
from oracle_sim.estimators import ESTIMATORS
from oracle_sim.results import labels
from oracle_sim.results.bands import Spread
from oracle_sim.results.plan import NO_ESTIMATOR

# From Okabe and Ito's palette. Each series also has its own marker and dashes, which survive in grey.
_COLOURS = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
    "#555555",
    "#882255",
    "#332288",
    "#999933",
    "#44AA99",
)
MOST_CURVES = 5
_MARKERS = "os^DPX*hp<>"
_DASHES = ("-", (0, (4, 1.5)), (0, (5, 1.2, 1, 1.2)), (0, (1.2, 1.2)), (0, (7, 2)))
_DRAWN: WeakKeyDictionary[Axes, list[dict[str, Any]]] = WeakKeyDictionary()
AXIS_LABELS = {
    "n": "sample size n",
    "lam": "penalty λ",
    "R": "comparator radius R",
    "S": "radius S",
    "delta": "nominal δ",
    "m": "number of points m",
}
OPEN: dict[str, Any] = {"markerfacecolor": "white"}
TRUTH: dict[str, Any] = {"color": "black", "marker": "o", "linestyle": "-"}
GUIDE: dict[str, Any] = {"color": "0.45", "linewidth": 0.7, "zorder": 1}
VACUOUS: dict[str, Any] = {"color": "0.2", "linewidth": 0.9, "linestyle": (0, (1, 2)), "zorder": 1}


def style(index: int) -> dict[str, Any]:
    choices = {"color": _COLOURS, "marker": _MARKERS, "linestyle": _DASHES}
    return {key: values[index % len(values)] for key, values in choices.items()}


def _by(
    column: str, built_in: Iterable[str], rows: pd.DataFrame
) -> list[tuple[pd.DataFrame, dict[str, Any]]]:
    """The rows of each, with its label and style. A built-in one looks the same in every figure."""
    present, fixed = rows[column].unique().tolist(), list(built_in)
    free = (i for i in count() if i >= len(fixed) or fixed[i] not in present)
    order = {name: fixed.index(name) if name in fixed else next(free) for name in present}
    # matplotlib leaves a label that starts with an underscore out of the legend; the space is stripped later.
    return [
        (own, style(order[name]) | {"label": f" {name}"}) for name, own in rows.groupby(column, sort=False)
    ]


def by_bound(rows: pd.DataFrame) -> list[tuple[pd.DataFrame, dict[str, Any]]]:
    return _by("bound", BUILT_IN, rows) if len(rows) else []


def by_estimator(rows: pd.DataFrame) -> list[tuple[pd.DataFrame, dict[str, Any]]]:
    return _by("estimator", ESTIMATORS, rows[rows.estimator != NO_ESTIMATOR])


def spread_out(count: int, most: int) -> list[int]:
    """No more than `most` evenly spaced places among `count`, from the first."""
    return list(range(0, count, math.ceil(count / most)))


def tick(value: float, _: object = None) -> str:
    mantissa, _, exponent = labels.number(value).replace("100000", "1e5").partition("e")
    power = f"{mantissa}·10{exponent.translate(labels.SUPERSCRIPTS)}" if exponent else mantissa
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
    ax.set_xlabel(AXIS_LABELS.get(name, name.replace("_", " ")))
    distinct = np.unique(values)
    points = np.column_stack([distinct, np.ones(len(distinct))])
    places = (ax.transScale + ax.transLimits).transform(points)[:, 0]
    if (np.diff(places) > 0.15).all():
        ax.xaxis.set_major_locator(FixedLocator(distinct.tolist()))


def note(ax: Axes, label: str, x: ArrayLike, y: ArrayLike, **more: ArrayLike) -> None:
    """Keep what is drawn, for `data`."""
    columns = {name: np.asarray(values) for name, values in {"x": x, "y": y, **more}.items()}
    _DRAWN.setdefault(ax, []).append({"series": label.strip()} | columns)


def data(drawn: Figure | Axes) -> pd.DataFrame:
    """What a figure shows: a row for each point, with its `series`, `x` and `y`.

    `low` and `high` are its interval, and `least` and `most` the band that brackets leave open.
    """
    panels = drawn.axes if isinstance(drawn, Figure) else [drawn]
    frames = [pd.DataFrame(x).assign(panel=i) for i, ax in enumerate(panels) for x in _DRAWN.get(ax, [])]
    if not frames:
        raise InputError("the figure was not drawn by oracle_sim.plotting, so its data are not known.")
    return pd.concat(frames, ignore_index=True)


def series(
    ax: Axes, x: ArrayLike, values: Spread | pd.Series, names: ArrayLike | None = None, **look: Any
) -> None:
    """A line with an interval at each point, shaded where brackets are open. `names` stand for the x."""
    value, low, high, least, most = map(
        np.asarray, values if isinstance(values, Spread) else Spread.of(values)
    )
    x, colour = np.asarray(x), look["color"]
    note(
        ax,
        look.get("label", ""),
        x if names is None else names,
        value,
        low=low,
        high=high,
        least=least,
        most=most,
    )
    ax.plot(x, value, **look)
    if (high > low).any():
        ax.vlines(x, low, high, color=colour, linewidth=0.8)
    if (most - least > CLOSED_GAP).any():
        if len(x) > 1 and look.get("linestyle") != "none":
            ax.fill_between(x, least, most, color=colour, alpha=0.2, linewidth=0)
        else:
            ax.vlines(x, least, most, color=colour, alpha=0.25, linewidth=6)


def level(ax: Axes, x: pd.Series, height: pd.Series | float, label: str, look: dict[str, Any]) -> None:
    """A line to compare with, such as the one above which the right side of the inequality is 1 or more."""
    heights = np.broadcast_to(height, len(x))
    note(ax, label, x, heights)
    if np.ptp(heights) > 0:
        ax.plot(x.to_numpy(), heights, label=label, **look)
    else:
        ax.axhline(heights[0], label=label, **look)


def fit_height(ax: Axes, log: bool, span: float = 1e7) -> None:
    """Scale the y axis to all that is drawn."""
    drawn = _DRAWN[ax]
    scale(ax, "y", *(x[key] for x in drawn for key in ("y", "least", "most") if key in x), log=log, span=span)
