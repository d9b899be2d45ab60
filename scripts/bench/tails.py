"""How deep and how accurate `method=rare_event` is."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import oracle_sim as osim
from bench.rows import Row, ramp
from bench.timing import seconds

sys.path.append(str(Path(__file__).parents[2] / "tests"))


def rows() -> Iterator[Row]:
    from brute import SIX, log10_tails  # the tests' exact computation

    epsilons = [0.3, 0.5, 0.6, 0.66, 0.7, 0.74]
    truth = log10_tails(SIX, epsilons)
    problem = osim.Problem(
        osim.Distribution.from_counts(range(6), SIX), osim.kernels.Delta(), osim.losses.ZeroOne()
    )

    def run(replicates: int, seed: int) -> osim.Result:
        return osim.simulate(
            problem, 100, 1, 1, bounds=epsilons, method="rare_event", replicates=replicates, seed=seed
        )

    error = np.abs(10 ** (run(10**6, 0).coverage.log10_failure - truth).to_numpy() - 1).max()
    depths = f"six tails from 1e{truth[0]:.0f} to 1e{truth[-1]:.0f}"
    yield Row(
        "Zero-one loss, 6 points, n = 100, 1e6 replicates",
        "within 15%",
        f"{error:.1%}",
        error <= 0.15,
        depths,
    )
    tables = [run(30_000, seed).coverage for seed in range(1, 61)]
    covered = np.mean([(x.log10_failure_low <= truth) & (truth <= x.log10_failure_high) for x in tables])
    yield Row("Their 95% intervals cover", "", f"{covered:.1%}", None, "60 seeds of 30,000 replicates")
    sizes, lams, found = [32 * 4**k for k in range(7)], np.logspace(-4, 0, 5), []
    options = {"R": [0.25, 1, 4, 16], "method": "rare_event", "device": "cpu"}
    taken = seconds(lambda: found.append(osim.simulate(ramp(100), sizes, lams, **options)))
    table = found[0].coverage
    share, deepest = table.resolved.mean(), table.log10_failure[table.log10_failure > -np.inf].min()
    details = (
        f"{(table.log10_failure_high == -np.inf).mean():.0%} are 0; down to 1e{deepest:.0f}; {taken:.0f} s"
    )
    yield Row("The default run's rows that are resolved or 0", "75%", f"{share:.0%}", share >= 0.75, details)
