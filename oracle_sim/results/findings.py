"""What a run found, in a few sentences."""

import math

import pandas as pd

from oracle_sim.results import axes, rates
from oracle_sim.results.labels import number, setting, with_error, with_interval
from oracle_sim.results.result import Result


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _at(row: pd.Series, *names: str) -> str:
    return ", ".join(axes.in_words(name, row[name]) for name in names)


def _inequality(result: Result) -> list[str]:
    summary = result.summary
    rows = summary[summary.estimator.isin([x.label for x in result.plan.estimators if x.exact])]
    if not result.has("slack_min") or rows.empty or rows.violations.any():
        return []
    row, pitfall = rows.loc[rows.slack_min.idxmin()], rows.loc[rows.pitfall_rate.idxmax()]
    slack = round(row.slack_min - row.oracle + row.oracle_lower, 12)
    least = "at least " * bool(row.open_gaps) + number(slack)
    found = [
        f"For the theorem's fit, the inequality held in every sample. Its least slack was {least}, at "
        f"{_at(row, 'n', 'lam', 'R')}."
    ]
    if pitfall.pitfall_rate > 0:
        rate = with_interval(pitfall.pitfall_rate, pitfall.pitfall_low, pitfall.pitfall_high)
        found.append(
            "With the deviation over the R-ball in place of the S-ball, it fails with probability up to "
            f"{rate}, at {_at(pitfall, 'n', 'lam', 'R')}."
        )
    return found


def _deviation(result: Result) -> list[str]:
    if not result.has("deviation_mean"):
        return []
    rows, held = axes.hold(result.by_cell().summary, "n")
    fit = rates.slope_of(result, rows, "deviation")
    if math.isnan(fit["slope"]):
        return []
    return [
        f"At {held}, the mean deviation has a log-log slope in n of "
        f"{rates.slope_text(fit).replace('-', '−')}."
    ]


def _bounds(result: Result) -> list[str]:
    rows, found = result.by_cell().coverage, []
    if rows.empty:
        return []
    proved = rows[rows.guarantee == "finite_sample"].dropna(subset="epsilon_ratio")
    ratios = proved[proved.epsilon_ratio < math.inf].groupby("bound").epsilon_ratio.median().sort_values()
    if len(ratios) > 1 and not result.summary.open_gaps.any():
        found.append(
            f"Of the finite-sample bounds, {ratios.index[0]} is the tightest and {ratios.index[-1]} the "
            f"loosest: in the median row, their ε are {number(ratios.iloc[0], 2)} and "
            f"{number(ratios.iloc[-1], 2)} times the deviation's true quantile."
        )
    # With many rows, some intervals exclude delta by chance.
    sure = (rows.failure - rows.undecided / rows.replicates).clip(lower=rows.failure_low)
    failing = rows[2 * rows.failure_low - sure > rows.delta]
    for label, own in failing.groupby("bound", sort=False):
        row = own.loc[own.failure_low.idxmax()]
        found.append(
            f"{label} covers less than it promises: "
            f"{with_interval(row.coverage, row.coverage_low, row.coverage_high)} against "
            f"{setting(1 - row.delta)}, at {_at(row, 'n', 'S')}."
        )
    return found or ["No bound was seen to cover less than it promises."]


def _estimators(result: Result) -> list[str]:
    if not result.has("error_mean") or all(x.exact for x in result.plan.estimators):
        return []
    rows = result.summary.dropna(subset="error_mean")
    negative = rows[rows.get("negative_slack_rate", 0 * rows.n) > 0].estimator.unique().tolist()
    rows = rows[rows.n == rows.n.max()]
    best = rows.sort_values("error_mean", kind="stable").drop_duplicates("estimator")
    each = [
        f"{with_error(row.error_mean, row.error_mcse)} for {row.estimator}"
        + f" (λ = {setting(row.lam)})" * (row.estimator not in set(result.choices.estimator))
        for row in best.itertuples()
    ]
    return [
        f"At n = {setting(rows.n.max())}, the least mean error over the grid is {_listed(each)}. The Bayes "
        f"error is {number(result.problem.bayes_error)}.",
        *([f"The slack was negative in some samples for {_listed(negative)}."] if negative else []),
    ]


def findings(result: Result) -> list[str]:
    if result.summary.empty:
        return []
    return [line for part in (_inequality, _deviation, _bounds, _estimators) for line in part(result)]
