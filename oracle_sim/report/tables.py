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
    found = {labels.SYMBOLS[axis]: [axes.key_text(x) for x in rows[axis]] for axis in names}
    several = "estimator" in rows and rows.estimator.nunique() > 1
    return found | ({"estimator": list(rows.estimator)} if several else {})


def _means(rows: pd.DataFrame, name: str) -> list[str]:
    """A sampled mean that never varied shows its interval, and so never passes for exact."""
    each = zip(*(rows[name + ending] for ending in Mean.endings), strict=True)
    return [
        with_error(mean, mcse)
        if mcse > 1e-12 or high - low <= CLOSED_GAP
        else with_interval(round(mean, 12) + 0, low, high)
        for mean, mcse, low, high in each
    ]


def _statistic(rows: pd.DataFrame, statistic: Statistic) -> list[str]:
    if "_mcse" in statistic.endings:
        return _means(rows, statistic.name)
    if "_low" in statistic.endings:
        return _intervals(rows, statistic.column)
    return [number(x, 4) for x in rows[statistic.column]]


def _intervals(rows: pd.DataFrame, name: str) -> list[str]:
    stem = name.removesuffix("_rate")
    return list(map(with_interval, rows[name], rows[f"{stem}_low"], rows[f"{stem}_high"]))


def _banded(rows: pd.DataFrame, name: str, plain: list[str]) -> list[str]:
    def text(low: float, high: float, error: float) -> str:
        ends = (with_error(x, error) if error > 1e-12 else number(x, 4, zeros=True) for x in (low, high))
        return " to ".join(dict.fromkeys(ends))

    each = zip(*band(rows, name), rows.get(f"{name}_mcse", 0 * rows.n), plain, strict=True)
    return [text(low, high, error) if high - low > CLOSED_GAP else exact for low, high, error, exact in each]


def _of_means(result: Result, titles: dict[str, str]) -> dict[str, list[str]]:
    """Those that the run has."""
    rows, present = result.summary, {title: x for title, x in titles.items() if result.has(f"{x}_mean")}
    return {title: _banded(rows, name, _means(rows, name)) for title, name in present.items()}


def _digits(result: Result) -> str:
    ranges = " A range runs between the values found and those proved." * bool(result.summary.open_gaps.any())
    level = labels.level(result)
    return f"Parentheses hold standard errors in the last digits, and brackets {level} intervals.{ranges}"


def summary(result: Result) -> Table:
    rows = (result := result.one()).summary
    columns = _settings(rows, "n", "lam", "R")
    if result.has("oracle"):
        columns["oracle"] = _banded(rows, "oracle", [number(x, 4, zeros=True) for x in rows.oracle])
    columns |= _of_means(
        result, {"J(fit)": "population_objective", "deviation": "deviation", "slack": "slack"}
    )
    if result.has("pitfall_rate"):
        columns["pitfall rate"] = _intervals(rows, "pitfall_rate")
    for statistic in result.plan.statistics:
        columns[naming.unused(statistic.title, columns)] = _statistic(rows, statistic)
    if rows.open_gaps.any():
        columns["gap"] = [number(x, 2) if x > CLOSED_GAP else "0" for x in rows.max_gap]
    caption = (
        f"The terms of the inequality, as means over the samples. J is the penalized risk. {_digits(result)}"
    )
    return Table(f"{caption} {labels.simulated(result)}", columns, ("estimator",))


def estimators(result: Result) -> Table:
    rows = (result := result.one()).summary
    columns = _settings(rows, "n", "lam", "R")
    columns |= _of_means(
        result, {"error": "error", "risk": "risk", "optimization error": "optimization_error"}
    )
    for name in filter(result.has, ("negative_slack_rate", "outside_rate")):
        columns[name.removesuffix("_rate").replace("_", " ")] = _intervals(rows, name)
    caption = (
        "Each estimator's probability of a wrong prediction, its risk under the problem's loss, how far "
        "it is from minimizing the theorem's objective, and how often its slack is negative or it leaves the "
        f"S-ball. The Bayes error is {number(result.problem.bayes_error)}. {_digits(result)}"
    )
    return Table(f"{caption} {labels.simulated(result)}", columns, ("estimator",))


def differences(result: Result) -> Table:
    rows = (result := result.one()).differences.drop_duplicates(["n", "lam", "estimator", "baseline"])
    columns = _settings(rows, "n", "lam") | {"estimator": list(rows.estimator), "less": list(rows.baseline)}
    columns |= {
        "error": _means(rows, "error"),
        "risk": _means(rows, "risk"),
        "J": _means(rows, "population_objective"),
    }
    caption = (
        "Mean differences between estimators on the same samples, with standard errors in the last digits."
    )
    return Table(f"{caption} {labels.simulated(result)}", columns, ("estimator", "less"))


def coverage(result: Result) -> Table:
    rows = (result := result.one()).coverage.sort_values(["n", "S"], kind="stable")
    keys = ["n", "S", "bound", "delta"]
    rows = rows[~rows.assign(epsilon=rows.epsilon.round(11)).duplicated([*keys, "epsilon"])]
    # An epsilon that reads the fit differs between the cells and estimators of one ball.
    apart = rows.duplicated(keys).any()
    columns = _settings(rows if apart else rows[keys], "n", *(("lam", "R") if apart else ("S",)), "delta") | {
        "bound": list(rows.bound),
        "ε": [
            with_error(x.epsilon, x.epsilon_mcse) if x.epsilon_mcse > 1e-12 else number(x.epsilon, zeros=True)
            for x in rows.itertuples()
        ],
        "ε / quantile": [
            f"{number(x.epsilon_ratio_low, 2)} to {number(x.epsilon_ratio_high, 2)}"
            if x.quantile_upper > x.quantile
            else text
            for x, text in zip(rows.itertuples(), _intervals(rows, "epsilon_ratio"), strict=True)
        ],
        "failure probability": [labels.failure(x) for x in rows.itertuples()],
    }
    caption = (
        "Each bound's ε, its ratio to the deviation's true 1 − δ quantile, and the probability that the "
        f"deviation exceeds it, which is 1 − coverage. A 0 is exact. {_digits(result)}"
    )
    return Table(f"{caption} {labels.simulated(result)}", columns, ("bound", "estimator"))


def slopes(result: Result) -> Table:
    fits = rates.fit_rates(result := result.one())
    fits = fits[fits.delta.isna()]
    columns = _settings(fits[fits.quantity == fits.quantity.iloc[0]], "lam", "R")
    for name, rows in fits.groupby("quantity", sort=False):
        columns[name.replace("_", " ")] = [rates.slope_text(x) for x in rows.to_dict("records")]
    caption = (
        "Log-log slopes against n, with standard errors in the last digits. The excess risk, and the "
        "excess of the bound oracle + 2 × deviation, are over the Bayes risk; the excess objective is over "
        "the oracle. A mean has a slope if it is clearly positive at three or more n."
    )
    return Table(f"{caption} {labels.simulated(result)}", columns, ("λ", "R", "estimator"))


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
    bounds, sizes = len(result.coverage) > 0, result.summary.n.nunique()
    found = {"summary": summary(result)}
    if not all(x.exact for x in result.plan.estimators):
        found["estimators"] = estimators(result)
    if len(result.differences):
        found["differences"] = differences(result)
    if bounds:
        found["coverage"] = coverage(result)
    if sizes >= rates.FEWEST_SIZES:
        found["rates"] = slopes(result)
    if bounds and sizes > 1:
        found["sample_sizes"] = sample_sizes(result, epsilon)
    return found
