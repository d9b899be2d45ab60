"""What ten times the work costs, in time and in memory."""

import os
import re
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import oracle_sim as osim
from bench.cores import confined
from bench.rows import Row
from bench.timing import race
from oracle_sim import families, kernels, losses

DELTA, GAUSSIAN = kernels.Delta(), kernels.Gaussian()
# The family, kernel and loss, the points and replicates to start from, whether the points are multiplied
# (not where the cost is exponential in them), and the settings.
CASES = {
    "diagonal": (families.zipf, DELTA, losses.Ramp(), 100, 2**16, True, {}),
    "catalogue": (families.plane, GAUSSIAN, losses.Margin(), 7, 2**14, False, {}),
    "branch_and_bound": (families.plane, GAUSSIAN, losses.Ramp(), 8, 2**11, False, {}),
    "refinement": (families.plane, GAUSSIAN, losses.Sigmoid(), 4, 2**8, False, {}),
    "knapsack": (families.zipf, DELTA, losses.Sigmoid(), 100, 2**9, True, {}),
    "bracketing": (families.plane, GAUSSIAN, losses.Ramp(), 100, 8, True, {}),
    "rare_event": (families.zipf, DELTA, losses.Ramp(), 30, 2**11, True, {"method": "rare_event"}),
    "exact": (families.zipf, DELTA, losses.Ramp(), 2, 1, False, {"method": "exact", "n": 150}),
    "the SVM": (
        families.plane,
        GAUSSIAN,
        losses.Ramp(),
        100,
        2**10,
        True,
        {"estimator": "svm", "supremum": False},
    ),
}


def _peak_megabytes() -> float:
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def _measured(work: Callable[[], object]) -> tuple[float, float]:
    """Seconds, and the process's peak memory, both once compiled."""
    work()
    Path("/proc/self/clear_refs").write_text("5")  # which forgets the compiler's peak
    return race(work, rounds=2)[0], _peak_megabytes()


def _simulate(case: str, more: str) -> tuple[float, float]:
    family, kernel, loss, m, replicates, _, settings = CASES[case]
    points, cells, times = (10 if more == x else 1 for x in ("points", "cells", "replicates"))
    options = {"n": 500, "lam": np.geomspace(0.03, 0.3, 2 * cells), "R": 2, "bounds": []} | settings
    if case == "exact":  # its outcomes grow as n^3
        options["n"] = round(options["n"] * times ** (1 / 3))
    problem = osim.Problem(family(m * points), kernel, loss)
    return _measured(partial(osim.simulate, problem, **options, replicates=replicates * times, device="cpu"))


def _stored(reader: str, more: str) -> tuple[float, float]:
    problem, sizes = osim.Problem(families.example3(), DELTA, losses.Ramp()), range(100, 200 if more else 110)
    with tempfile.TemporaryDirectory() as folder:
        osim.simulate(problem, sizes, 0.1, 1, replicates=2**15, out=folder, figures=False, device="cpu")
        if reader == "load":
            return _measured(partial(osim.load, folder))
        command = [Path(sys.executable).with_name(reader), folder]
        seconds = race(partial(subprocess.run, command, check=True, capture_output=True), rounds=2)[0]
    return seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024


def _row(work: str, measure: Callable[[str], tuple[float, float]], kinds: list[str]) -> Row:
    def fresh(more: str) -> tuple[float, float]:
        with confined(sorted(os.sched_getaffinity(0))) as process:
            return process.submit(measure, more).result()

    base = fresh("")
    ratios = np.array([fresh(more) for more in kinds]) / base
    details = f"from {base[0]:.2f} s and {base[1]:.0f} MB; memory at most {ratios[:, 1].max():.1f}×"
    measured = ", ".join(f"{x:.1f}×" for x in ratios[:, 0])
    return Row(
        f"{work}: ten times the {', '.join(kinds)}", "at most 12×", measured, ratios.max() <= 12, details
    )


def scaling() -> Iterator[Row]:
    for case, (*_, grows, _) in CASES.items():
        yield _row(case, partial(_simulate, case), ["replicates", "cells", *["points"] * grows])
    for reader in ("load", "oracle-report"):
        yield _row(f"`{reader}`", partial(_stored, reader), ["stored blocks"])
