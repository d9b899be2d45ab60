"""The worked examples.

Each example comes with one sample, and a deviation and a bound that are stated for it. The bound holds, but
its ε was read off that sample. The table shows how often that ε would do.
"""

from study import Study

import oracle_sim as osim
from oracle_sim.report.tables import Table
from oracle_sim.results.labels import number, with_interval

# Each example's sample, settings and comparator, with the deviation and the bound that are stated for it.
EXAMPLES = [
    ({"counts": [[37, 63]], "lam": 0.05, "R": 2, "comparator": [2], "epsilon": 0.08}, 0.07, 0.66),
    (
        {"counts": [[7, 53], [16, 24]], "lam": 0.1, "R": 2**0.5, "comparator": [1, 1], "epsilon": 0.01},
        0.01,
        0.44,
    ),
    (
        {
            "counts": [[51, 449], [148, 152], [158, 42]],
            "lam": 0.02,
            "R": 3**0.5,
            "comparator": [1, 1, -1],
            "epsilon": 0.005,
        },
        0.005,
        0.31,
    ),
]


def build(study: Study) -> None:
    results, rows = study.simulate(), []
    for result, (sample, deviation, bound) in zip(results, EXAMPLES, strict=True):
        one = osim.analyze(result.problem, **sample)
        n, label = one.counts.sum(), osim.bounds.Fixed(one.epsilon).label
        if n <= 100:
            result = osim.simulate(result.problem, n, one.lam, one.R, bounds=[one.epsilon], method="exact")
        rate = result.select(n=n, bound=label).coverage.iloc[0]
        values = (
            n,
            deviation,
            one.deviation,
            bound,
            one.bound,
            one.oracle + 2 * one.deviation,
            one.population_objective,
        )
        rows.append(
            [
                one.problem.distribution.name,
                *map(number, values),
                with_interval(rate.coverage, rate.coverage_low, rate.coverage_high),
            ]
        )
    names = [
        "example",
        "n",
        "D stated",
        "D exact",
        "bound stated",
        "recomputed",
        "oracle + 2D",
        "J(fit)",
        "P(D ≤ ε)",
    ]
    caption = (
        "The stated deviation D and bound of each worked example under zero-one loss, against their exact "
        "values on its sample. The last column is exact for n = 100, and a Monte Carlo estimate "
        f"from {results[2].plan.replicates:,} replicates, with its 95% interval, for n = 1000."
    )
    study.table(
        "printed",
        Table(caption, dict(zip(names, map(list, zip(*rows, strict=True)), strict=True)), ("example",)),
    )
    first, third = (
        results[i].select(bound=["hoeffding", label])
        for i, label in ((0, "fixed(0.08)"), (2, "fixed(0.005)"))
    )
    study.pair("deviation", (osim.plotting.deviation, first), (osim.plotting.deviation, third))
