"""The trade-off between λ and R.

A smaller λ lowers the oracle, and widens the ball that the deviation ranges over. Past the oracle's own
norm, a larger R can only cost.
"""

from study import Study

from oracle_sim import plotting
from oracle_sim.report import tables


def build(study: Study) -> None:
    (result,) = study.simulate()
    study.pair(
        "objective", (plotting.objective_by_lam, result), (plotting.objective_by_R, result.select(lam=0.1))
    )
    study.pair("slack", (plotting.slack_map, result), (plotting.slack_split, result))
    study.plot(plotting.epsilon_ratio_by_radius, result)
    study.table("summary", tables.summary(result.select(lam=[1e-3, 0.01, 0.1], R=[1, 4, 16])))
