"""Figures of a Result, sized for print.

Each is called as `figure(result, ax=None, width="one", **cell)` and returns the matplotlib Figure.
`width` is "one" or "two" columns, and `cell` selects rows as `Result.select` does. An axis of the grid
that a figure does not show is held at its middle value, which the title names.
"""

from oracle_sim.plotting.coverages import calibration, coverage, epsilon_ratio, epsilon_ratio_by_radius
from oracle_sim.plotting.means import deviation, objective_by_lam, objective_by_R, of_statistic, rates
from oracle_sim.plotting.paper import Plot, canvas, save, style
from oracle_sim.plotting.slacks import pitfall_map, slack_distribution, slack_map, slack_split, tightness
from oracle_sim.results.result import Result

__all__ = ["FIGURES", "canvas", "figures", "save", "style"]

FIGURES: list[Plot] = [
    coverage,
    calibration,
    epsilon_ratio,
    epsilon_ratio_by_radius,
    deviation,
    rates,
    objective_by_lam,
    objective_by_R,
    slack_distribution,
    slack_split,
    slack_map,
    pitfall_map,
    tightness,
]


def figures(result: Result) -> list[Plot]:
    """The built-in figures, and one for each of the user's own statistics."""
    return [*FIGURES, *map(of_statistic, result.plan.statistics)]
