"""The constant 2 is sharp.

Near a tie between the labels a sample can pick the wrong one, and pay almost twice its deviation.
"""

from study import Study

import oracle_sim as osim
from oracle_sim.report.tables import Table
from oracle_sim.results.labels import number, simulated


def build(study: Study) -> None:
    (result,) = study.simulate()
    study.pair("ratio", (osim.plotting.tightness, result), (osim.plotting.slack_distribution, result))
    rows = result.summary
    weights = [osim.per_replicate(result, "sharpest", n=n).table.weight[0] for n in rows.n]
    columns = {
        "n": rows.n,
        "largest ratio": rows.ratio_max,
        "its probability": weights,
        "least slack": rows.slack_min,
    }
    caption = f"The largest (J(fit) − oracle) / deviation over all samples. {simulated(result)}"
    study.table(
        "ratio", Table(caption, {name: [number(x, 4) for x in values] for name, values in columns.items()})
    )
