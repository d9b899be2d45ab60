"""Figures that compare estimators."""

from matplotlib.axes import Axes

from oracle_sim.checks import ROUNDING
from oracle_sim.plotting import marks
from oracle_sim.plotting.means import by_estimator
from oracle_sim.plotting.plots import plot
from oracle_sim.results import axes
from oracle_sim.results.bands import spread
from oracle_sim.results.result import Result


@plot("error_mean", several=("n",), compares=True)
def error_curves(result: Result, ax: Axes) -> str:
    """The mean probability that the fit's prediction is wrong, with its {level} interval, against the sample
    size. No classifier errs less than the Bayes error."""
    held = by_estimator(result, ax, "error_mean", "error")
    marks.level(
        ax, result.summary.n.drop_duplicates(), result.problem.bayes_error, "Bayes error", marks.GUIDE
    )
    return held


def _paired(result: Result) -> tuple[str, str]:
    """The column to compare, and the baseline."""
    rows = result.differences[result.differences.baseline == result.differences.baseline.iloc[0]]
    errors_differ = (rows.error_mean.abs() + rows.error_mcse).max() > ROUNDING
    return "error" if errors_differ else "risk", rows.baseline.iloc[0]


@plot("differences", compares=True)
def differences(result: Result, ax: Axes) -> str:
    """How much worse each estimator does than the first, on the same samples, with {level} intervals of the
    paired difference."""
    (name, baseline), x = _paired(result), axes.leading(result.differences)
    rows, held = axes.hold(result.differences[result.differences.baseline == baseline], x)
    marks.grid_axis(ax, x, rows[x])
    for own, look in marks.by_estimator(rows):
        marks.series(ax, own[x], spread(own, name, result.plan.confidence), **look)
    marks.level(ax, rows[x].drop_duplicates(), 0, f" {baseline}", marks.GUIDE)
    marks.fit_height(ax, log=False)
    ax.set_ylabel(f"difference in {name}")
    return held


@plot("optimization_error_mean", compares=True)
def optimization_error(result: Result, ax: Axes) -> str:
    """How far each estimator is from minimizing the theorem's objective on its own sample: the mean of its
    penalized empirical risk less the least possible, with {level} intervals."""
    others = [x.label for x in result.plan.estimators if not x.exact]
    shown = result.select(estimator=others) if result.summary.estimator.isin(others).any() else result
    return by_estimator(shown, ax, "optimization_error_mean", "optimization error")


@plot("choices", compares=True)
def chosen_lam(result: Result, ax: Axes) -> str:
    """How often cross-validation chooses each λ, with {level} intervals."""
    estimator = result.choices.estimator.iloc[0]
    rows = result.choices[result.choices.estimator == estimator].drop_duplicates(["n", "chosen_lam"])
    marks.grid_axis(ax, "lam", rows.chosen_lam)
    sizes = list(rows.groupby("n"))
    for place, (n, own) in enumerate(sizes[i] for i in marks.spread_out(len(sizes), marks.MOST_CURVES)):
        look = marks.style(place) | {"label": axes.in_words("n", n)}
        marks.series(ax, own.chosen_lam, spread(own, "probability", result.plan.confidence), **look)
    marks.fit_height(ax, log=False)
    ax.set(xlabel="chosen λ", ylabel="probability")
    return str(estimator)
