"""Any quantity against any setting."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from oracle_sim import checks
from oracle_sim.errors import InputError
from oracle_sim.plotting import marks, paper, plots
from oracle_sim.results import axes, labels
from oracle_sim.results.bands import spread
from oracle_sim.results.result import Result
from oracle_sim.results.studies import Joined, side_by_side

_MOST_SERIES = 12
_OF_THE_BALL = ("deviation", "oracle", "bound", "epsilon", "coverage", "failure", "log10_failure", "quantile")
_OBJECTIVES = {"oracle", "bound", "population_objective"}
_WORDS = {"bound": "oracle + 2 × deviation", "population_objective": "J(fit)", "epsilon": "ε"}


def _words(name: str) -> str:
    return _WORDS.get(name, name.replace("_", " "))


def _table(result: Joined, names: list[str], settings: list[str]) -> pd.DataFrame:
    """The first that has all the quantities and settings."""

    def has(table: pd.DataFrame, name: str) -> bool:
        columns = ("deviation_mean",) if name == "bound" else (name, f"{name}_mean", f"{name}_rate")
        return any(x in table and table[x].dtype.kind in "bif" and table[x].notna().any() for x in columns)

    tables = (result.summary, result.coverage)
    for table in tables:
        if all(has(table, x) for x in names) and all(x in table for x in settings):
            return table
    if unknown := [x for x in settings if not any(x in table for table in tables)]:
        known = [*result.differing, *axes.AXES, "S", "estimator", "bound"]
        raise InputError(f"there is no setting {unknown[0]!r:.60}. Choose from {', '.join(known)}.")
    means = [x.removesuffix("_mean") for x in result.summary if x.endswith("_mean") and result.has(x)]
    raise InputError(
        f"y={names} is in no table with {' and '.join(settings)}. Choose oracle, {', '.join(means)}, or "
        "another column of summary or of coverage."
    )


def _held(result: Joined, table: pd.DataFrame, free: list[str], of_fit: bool) -> tuple[pd.DataFrame, str]:
    """One row for each value of the free settings. One that follows from those is not held."""
    table = table.dropna(subset=free[0])
    words: list[str] = []
    for name in (*result.settings, *["estimator"] * of_fit, "bound"):
        point = [axes.keys(table, x) for x in free]
        if (
            name in table
            and name not in free
            and table[name].groupby(point, dropna=False).nunique().max() > 1
        ):
            applies = table[name].notna()  # a linear kernel has no bandwidth, and stays
            if name == "estimator":
                kept, text = table[table.estimator == table.estimator.iloc[0]], table.estimator.iloc[0]
            else:
                kept, text = axes.hold(table[applies], *free, among=[name])
            table, words = table[~applies | table.index.isin(kept.index)], [*words, text]
    table, text = axes.hold(table, *free, *("lam", "R") * ("S" in free))
    return table.sort_index().drop_duplicates(free), ", ".join(filter(None, [*words, text]))


class _Drawing(NamedTuple):
    result: Joined
    rows: pd.DataFrame
    held: str
    names: list[str]

    def groups(self, by: str | None) -> Iterator[tuple[str, str, pd.DataFrame]]:
        """Each series: its label, its quantity and its rows."""
        rows = (
            self.rows.sort_values(by, kind="stable") if by and self.rows[by].dtype.kind in "if" else self.rows
        )
        for key, own in rows.groupby(axes.keys(rows, by), sort=False, dropna=False) if by else [("", rows)]:
            text = key if isinstance(key, str) and by not in axes.AXES else axes.in_words(str(by), key)
            for name in self.names:
                yield ", ".join(filter(None, [_words(name) * (len(self.names) > 1), text])), name, own


def _drawing(
    result: Result, y: str | Sequence[str], x: str, by: str | None, cell: dict[str, object]
) -> _Drawing:
    joined = side_by_side([result]).select(**cell)
    assert isinstance(joined, Joined)
    if joined.summary.empty:
        raise InputError("the result has no finished block, so there is nothing to compare. Try again later.")
    names, free = [str(name) for name in checks.listed("y", y, _MOST_SERIES)], [x, *filter(None, [by])]
    of_fit = not all(name.startswith(_OF_THE_BALL) for name in names)
    if by == x:
        raise InputError(f"by={by!r} is also x. Give another setting, or leave it out.")
    return _Drawing(joined, *_held(joined, _table(joined, names, free), free, of_fit), names)


def caption(result: Result, y: str | Sequence[str], x: str, by: str | None = None, **cell: object) -> str:
    drawing = _drawing(result, y, x, by, cell)
    shown = drawing.result.select(study=drawing.rows.study.unique().tolist())
    text = f"{' and '.join(map(_words, drawing.names))} against {_words(x)}" + f", for each {by}" * bool(by)
    counts = " to ".join(dict.fromkeys(f"{k:,}" for k in drawing.rows.replicates.agg(["min", "max"])))
    return (
        f"The {text}, from {counts} replicates a point. Bars are {100 * drawing.rows.confidence.max():g}% "
        "intervals." + labels.SHADING * bool(shown.summary.open_gaps.any())
    )


def compare(
    result: Result,
    y: str | Sequence[str],
    x: str,
    by: str | None = None,
    ax: Axes | None = None,
    *,
    width: paper.Width = "one",
    styled: bool = True,
    **cell: object,
) -> Figure:
    """The quantity or quantities `y` against the setting `x`, with a series for each value of `by`.

    `y` is such as "deviation", "error", "oracle", "bound" (oracle + 2 deviation), "coverage" or any column.
    A setting is such as "n", "lam", "bandwidth", "m", "kernel", "loss", "estimator" or "bound".
    """
    drawing = _drawing(result, y, x, by, cell)
    rows, series = drawing.rows, list(drawing.groups(by))
    if len(series) > _MOST_SERIES:
        raise InputError(
            f"by={by!r} gives {len(series)} series, past the limit of {_MOST_SERIES}. Select fewer."
        )
    ax, numeric = ax or paper.canvas(width, styled=styled)[0], rows[x].dtype.kind in "if"
    kinds = rows[x].unique().tolist()
    with paper.style(styled):
        for place, (label, name, own) in enumerate(series):
            own = own.sort_values(x) if numeric else own
            look = marks.style(place) | {"label": f" {label}" if label else ""}
            # Between categories there is no line to draw, and the series stand side by side.
            shift = min(0.12, 0.6 / len(series)) * (place - (len(series) - 1) / 2)
            places = own[x] if numeric else own[x].map(kinds.index) + shift
            values = spread(own, name, rows.confidence.max())
            marks.series(
                ax,
                places,
                values,
                None if numeric else own[x],
                **look | ({} if numeric else {"linestyle": "none"}),
            )
        if numeric:
            marks.grid_axis(ax, x, rows[x])
        else:
            slanted: dict[str, Any] = (
                {"rotation": 30, "ha": "right"} if max(len(str(k)) for k in kinds) * len(kinds) > 30 else {}
            )
            ax.set_xticks(
                np.arange(len(kinds)), list(map(str, kinds)), parse_math=False, usetex=False, **slanted
            )
            ax.set(xlim=(-0.5, len(kinds) - 0.5), xlabel="" if slanted else _words(x))
        heights = marks.data(ax).y
        marks.fit_height(ax, log=heights.min() > 0 and heights.max() > 8 * heights.min())
        several = "penalized population risk J" if set(drawing.names) <= _OBJECTIVES else "value"
        ax.set_ylabel(_words(drawing.names[0]) if len(drawing.names) == 1 else several)
        return paper.finish(
            ax, plots.title(drawing.result.select(study=rows.study.unique().tolist()), drawing.held)
        )
