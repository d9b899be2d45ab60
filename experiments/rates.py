"""Rates and consistency.

With λ and R fixed, the bound stalls above the Bayes risk. With λ falling and R growing, it tends to it.
"""

from study import Study

from oracle_sim import plotting
from oracle_sim.report import tables


def build(study: Study) -> None:
    (result,) = study.simulate()
    fixed = result.select(lam_schedule="constant", R_schedule="constant")
    scheduled = result.select(lam_schedule="0.3*n^-0.5", R_schedule="n^0.25")
    study.pair("means", (plotting.rates, fixed), (plotting.rates, scheduled))
    study.table("slopes", tables.slopes(result))
    study.table("sample_sizes", tables.sample_sizes(fixed, [0.1, 0.01]))
