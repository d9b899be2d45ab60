"""Whole calls of `simulate` on a GPU, beside NumPy and beside all the cores of the same machine."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial

import jax
import numpy as np
from gpu.programs import PROGRAMS

import oracle_sim as osim
from bench.jobs import GRID, numpy_twin
from bench.rows import Row, ramp, speedup
from bench.timing import agree, race

_FEWER = 16  # the CPU gets this many times fewer replicates


def _sides(name: str) -> list[Callable[[], osim.Result]]:
    """On the GPU, and on the CPU."""
    program = PROGRAMS[name]
    run, count = partial(osim.simulate, program.problem, **program.settings), program.timed
    return [
        partial(run, replicates=count, device="gpu"),
        partial(run, replicates=count // _FEWER, device="cpu"),
    ]


def _shown(seconds: float) -> str:
    unit, scale = ("ns", 1e9) if seconds < 1e-6 else ("µs", 1e6) if seconds < 1e-3 else ("ms", 1e3)
    return f"{seconds * scale:.3g} {unit}"


def _each(name: str) -> np.ndarray:
    """The seconds for a replicate, on either side."""
    runs = _sides(name)
    ours, theirs = (run().summary for run in runs)
    error = np.hypot(ours.risk_mcse, theirs.risk_mcse) + 1e-12
    agree("the mean risk, in standard errors", np.max(np.abs(ours.risk_mean - theirs.risk_mean) / error), 5)
    return np.divide(race(*runs, rounds=2), [ours.replicates[0], theirs.replicates[0]])


def _saved(run: Callable[..., osim.Result]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        run(out=folder, figures=False)


def _example() -> Iterator[Row]:
    card, (run, on_cpu) = jax.devices()[0].device_kind, _sides("example3")
    agree("the mean slack", np.ptp([x(replicates=2**20).summary.slack_mean[0] for x in (run, on_cpu)]), 1e-11)
    for count in (2**31, 2**34):
        own = partial(run, replicates=count)
        rates = count / np.array(race(own, partial(_saved, own), rounds=2))
        for where, rate in zip(("in memory", "saved"), rates, strict=True):
            work = f"Third worked example, {count:.1e} replicates, {where}"
            yield Row(work, "1e9 replicates/s", f"{rate:.2e}/s", rate >= 1e9, card)


def rows() -> Iterator[Row]:
    if jax.default_backend() != "gpu":
        yield Row("GPU", "", "not run", None, "there is no GPU")
        return
    yield from _example()
    ours = partial(osim.simulate, ramp(100), **GRID, replicates=2**26, device="gpu")
    own, theirs = np.divide(
        race(ours, partial(numpy_twin(ramp(100), ours()), 2**15), rounds=2), [2**26, 2**15]
    )
    details = f"{_shown(own)} a replicate against {_shown(theirs)}"
    yield speedup("Delta kernel, 24 cells, m = 100", theirs / own, 200, "one NumPy core", details)
    for name in PROGRAMS:
        own, theirs = _each(name)
        details = f"{_shown(own)} a replicate against {_shown(theirs)}"
        yield Row(f"`{name}`, against all cores", "", f"{theirs / own:.1f}×", None, details)
