"""A result's tables as text, for the terminal, LaTeX and HTML to lay out."""

from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

from oracle_sim import naming
from oracle_sim.checks import CLOSED_GAP
from oracle_sim.results import axes, labels, rates
from oracle_sim.results.bands import band
from oracle_sim.results.labels import number, setting, with_error, with_interval
from oracle_sim.results.result import Result
from oracle_sim.statistics.kinds import Mean, Statistic

TARGET_EPSILONS = (0.1,)


class Table(NamedTuple):
    """Each column is a list of strings. Those named in `words` hold text, and the others numbers."""

    caption: str
    columns: dict[str, list[str]]
    words: tuple[str, ...] = ()

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*self.columns.values(), strict=True))


def _settings(rows: pd.DataFrame, *names: str) -> dict[str, list[str]]:
    return {labels.SYMBOLS[axis]: [axes.key_text(x) for x in rows[axis]] for axis in names}


def _means(result: Result, name: str) -> list[str]:
    """A sampled mean with no spread to tell its error from shows its interval, and so never passes
    for exact."""
    each = zip(*(result.summary[name + ending] for ending in Mean.endings), strict=True)
    return [
        with_error(mean, mcse)
        if mcse > 1e-12 or high - low <= CLOSED_GAP
        else with_interval(round(mean, 12) + 0, low, high)
        for mean, mcse, low, high in each
    ]


def _statistic(result: Result, statistic: Statistic) -> list[str]:
    if "_mcse" in statistic.endings:
        return _means(result, statistic.name)
    if "_low" in statistic.endings:
        return _intervals(result.summary, statistic.column)
    return [number(x, 4) for x in result.summary[statistic.column]]


def _intervals(rows: pd.DataFrame, name: str) -> list[str]:
    stem = name.removesuffix("_rate")
    return list(map(with_interval, rows[name], rows[f"{stem}_low"], rows[f"{stem}_high"]))


def _banded(rows: pd.DataFrame, name: str, plain: list[str]) -> list[str]:
    def text(low: float, high: float, error: float) -> str:
        ends = (with_error(x, error) if error > 1e-12 else number(x, 4, zeros=True) for x in (low, high))
        return " to ".join(dict.fromkeys(ends))

    each = zip(*band(rows, name), rows.get(f"{name}_mcse", 0 * rows.oracle), plain, strict=True)
    return [text(low, high, error) if high - low > CLOSED_GAP else exact for low, high, error, exact in each]


def summary(result: Result) -> Table:
    rows = result.summary
    columns = _settings(rows, "n", "lam", "R") | {
        "oracle": [number(x, 4, zeros=True) for x in rows.oracle],
        "J(fit)": _means(result, "population_objective"),
        "deviation": _means(result, "deviation"),
        "slack": _means(result, "slack"),
        "pitfall rate": _intervals(rows, "pitfall_rate"),
    }
    for statistic in result.plan.statistics:
        columns[naming.unused(statistic.title, columns)] = _statistic(result, statistic)
    if bracketed := rows.open_gaps.any():
        columns |= {name: _banded(rows, name, columns[name]) for name in ("oracle", "deviation", "slack")}
        columns["gap"] = [number(x, 2) if x > CLOSED_GAP else "0" for x in rows.max_gap]
    caption = (
        "The oracle, and the means of the fit's penalized risk J, the deviation and the slack. Parentheses "
        f"hold standard errors in the last digits, and brackets {labels.level(result)} intervals."
    )
    caption += " A range runs between the values found and those proved." * bool(bracketed)
    return Table(f"{caption} {labels.simulated(result)}", columns)


def coverage(result: Result) -> Table:
    rows = result.coverage.sort_values(["n", "S"], kind="stable").drop_duplicates(
        ["n", "S", "bound", "delta"]
    )
    columns = _settings(rows, "n", "S", "delta") | {
        "bound": list(rows.bound),
        "ε": [number(x, zeros=True) for x in rows.epsilon],
        "ε / quantile": _intervals(rows, "epsilon_ratio"),
        "failure probability": _intervals(rows, "failure"),
    }
    caption = (
        "Each bound's ε, its ratio to the deviation's true 1 − δ quantile, and the probability that the "
        f"deviation exceeds it, which is 1 − coverage. Brackets hold {labels.level(result)} intervals."
    )
    return Table(f"{caption} {labels.simulated(result)}", columns, ("bound",))


def slopes(result: Result) -> Table:
    fits = rates.fit_rates(result)
    fits = fits[fits.delta.isna()].assign(text=lambda rows: list(map(with_error, rows.slope, rows.slope_se)))
    columns = _settings(fits[fits.quantity == "deviation"], "lam", "R")
    columns |= {
        name.replace("_", " "): list(rows.text) for name, rows in fits.groupby("quantity", sort=False)
    }
    caption = (
        "Log-log slopes against n, with standard errors in the last digits. The excess risk, and the "
        "excess of the bound oracle + 2 × deviation, are over the Bayes risk; the excess objective is over "
        "the oracle. A mean that is not clearly positive has no slope."
    )
    return Table(f"{caption} {labels.simulated(result)}", columns, ("λ", "R"))


def sample_sizes(result: Result, epsilon: Iterable[float] = TARGET_EPSILONS) -> Table:
    rows = rates.sample_sizes(result, list(epsilon))
    columns = _settings(rows, "lam", "R", "delta") | {
        "ε": [setting(x) for x in rows.epsilon],
        "bound": list(rows.bound),
        "n": [
            with_interval(row.n, row.n_low, row.n_high) if row.n_low < row.n_high else number(row.n, 4)
            for row in rows.itertuples()
        ],
        "basis": list(rows.basis),
    }
    caption = (
        "The sample size at which each bound, and the deviation's true 1 − δ quantile, reaches ε: from the "
        f"bound's formula, or along the grid's log-log line. Brackets hold {labels.level(result)} intervals."
    )
    return Table(f"{caption} {labels.simulated(result)}", columns, ("λ", "R", "bound", "basis"))


def applicable(result: Result, epsilon: Iterable[float] = TARGET_EPSILONS) -> dict[str, Table]:
    """Every table that the result has the rows for, by name."""
    bounds, sizes = len(result.coverage) > 0, result.summary.n.nunique() > 1
    found = {"summary": summary(result)}
    if bounds:
        found["coverage"] = coverage(result)
    if sizes:
        found["rates"] = slopes(result)
    if bounds and sizes:
        found["sample_sizes"] = sample_sizes(result, epsilon)
    return found
