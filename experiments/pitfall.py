"""The radius pitfall.

The fit may leave the R-ball, so with the deviation taken over that ball alone the inequality does fail.
"""

from study import Study

from oracle_sim import plotting
from oracle_sim.report import tables


def build(study: Study) -> None:
    (result,) = study.simulate()
    study.pair("maps", (plotting.pitfall_map, result.select(n=3)), (plotting.slack_map, result.select(n=3)))
    study.table("summary", tables.summary(result.select(n=[3, 6], lam=0.35)))
