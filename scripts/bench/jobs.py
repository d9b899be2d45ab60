"""Whole calls of `simulate` beside NumPy and SCIP, on one core and on two."""

import importlib.util
import os
import resource
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import oracle_sim as osim
from bench import numpy_job
from bench.cores import confined
from bench.rows import Row, ramp, speedup
from bench.timing import agree, race
from oracle_sim import families, kernels, losses

GRID = {"n": numpy_job.N, "lam": numpy_job.LAM, "R": numpy_job.R, "bounds": []}


def numpy_twin(problem: osim.Problem, ours: osim.Result) -> Callable[[int], np.ndarray]:
    """The NumPy job at its fastest batch, once its mean slacks have matched ours."""
    oracle, slack, error = (
        ours.summary[x].to_numpy().reshape(6, 4) for x in ("oracle", "slack_mean", "slack_mcse")
    )
    run, batches = (
        partial(numpy_job.run, problem.distribution.probabilities, oracle),
        [2**k for k in range(7, 14)],
    )
    error = error * np.sqrt(1 + ours.summary.replicates[0] / 2**16)
    agree("the mean slack, in standard errors", np.max(np.abs(run(2**16, 2048) - slack) / error), 5)
    times = race(*(partial(run, 2**14, batch) for batch in batches), rounds=2)
    return partial(run, batch=batches[int(np.argmin(times))])


def whole_job() -> Iterator[Row]:
    for m, replicates in ((3, 2**22), (16, 2**21), (100, 2**19)):
        ours = partial(osim.simulate, ramp(m), **GRID, replicates=replicates, device="cpu")
        numpy = partial(numpy_twin(ramp(m), ours()), replicates // 8)
        own, theirs = np.array(race(ours, numpy)) * [1, 8] * 1e9 / replicates
        details = f"{own:,.0f} ns a replicate against {theirs:,.0f}"
        yield speedup(f"`simulate`, delta kernel, 24 cells, m = {m}", theirs / own, 10, "NumPy", details)


def _scip_row(loss: Any, m: int, replicates: int, samples: int) -> Row:
    work, lam = f"`simulate`, Gaussian kernel, {loss.name} loss, m = {m}", 0.1
    if not importlib.util.find_spec("pyscipopt"):
        return Row(work, "20,000× SCIP", "not run", None, "it needs the benchmark extra")
    from bench import scip

    problem = osim.Problem(families.plane(m), kernels.Gaussian(), loss)
    run = partial(osim.simulate, problem, 100, lam, lam**-0.5, bounds=[], replicates=replicates, device="cpu")
    result = run()
    agree("the number of open gaps", result.summary.open_gaps.max(), 0)
    ours, fastest = osim.per_replicate(result, range(samples), device="cpu"), np.inf
    for heuristics in (True, False):  # the baseline is whichever setting is faster
        start = time.perf_counter()
        theirs = np.array([scip.solve(problem, sample, lam, heuristics) for sample in ours.counts])
        fastest = min(fastest, (time.perf_counter() - start) / samples)
        values = ours.table[["empirical_objective", "deviation"]].to_numpy()
        agree("the optimal values", np.abs(theirs - values).max(), 1e-5)
    own = race(run, rounds=3)[0] / replicates
    return speedup(
        work, fastest / own, 20_000, "SCIP", f"{own * 1e6:,.1f} µs a sample against {fastest:.2f} s"
    )


def scip() -> Iterator[Row]:
    for m, replicates, samples in ((8, 2**15, 16), (12, 2**14, 10), (16, 2**13, 6)):
        yield _scip_row(losses.Ramp(), m, replicates, samples)
    yield _scip_row(losses.Margin(), 8, 2**18, 16)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    yield Row("Peak memory of those four, with SCIP's", "under 2 GB", f"{peak:.2f} GB", peak < 2)


def _mean_slack(kernel: str) -> np.ndarray:
    problem, options = ramp(100), GRID | {"replicates": 2**19}
    if kernel != "delta":
        problem = osim.Problem(families.plane(12), kernels.Gaussian(), losses.Ramp())
        options = {"n": 100, "lam": 0.1, "R": 0.1**-0.5, "bounds": [], "replicates": 2**15}
    return osim.simulate(problem, **options, device="cpu").summary.slack_mean.to_numpy()


def _together(processes: list[Any], kernel: str) -> list[np.ndarray]:
    return [future.result() for future in [process.submit(_mean_slack, kernel) for process in processes]]


def two_cores() -> Iterator[Row]:
    cores, target = sorted(os.sched_getaffinity(0)), "95% of two processes"
    with confined(cores[:1]) as first, confined(cores[-1:]) as second, confined(cores) as both:
        for kernel, m in (("delta", 100), ("Gaussian", 12)):
            work = f"Two cores against one, {kernel} kernel, m = {m}"
            if len(cores) < 2:
                yield Row(work, target, "not run", None, "there is one core")
                continue
            slacks = _together([first, second, both], kernel)
            agree("the mean slack", np.abs(slacks[0] - slacks[2]).max(), 1e-12)
            one, two, apart = race(
                *(partial(_together, x, kernel) for x in ([first], [both], [first, second]))
            )
            details = f"{one / two:.2f}× one core; two separate processes reach {2 * one / apart:.2f}×"
            yield Row(work, target, f"{apart / 2 / two:.0%}", apart / 2 / two >= 0.95, details)
