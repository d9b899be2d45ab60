"""The rows for the solvers that give brackets.

Unless a row says otherwise: Gaussian kernel, ramp loss, points in the plane, n = 500.
"""

import importlib.util
import resource
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import product

import equinox as eqx
import jax.numpy as jnp
import numpy as np

import oracle_sim as osim
from bench.rows import Row
from bench.timing import agree, seconds
from oracle_sim import families, kernels, losses
from oracle_sim.backend.engine import Engine
from oracle_sim.simulation.preparation import minimize
from oracle_sim.solvers import Bracket, Bracketing, BranchAndBound, Limits, Solver

N, SAMPLES = 500, 16
_cpu_seconds = partial(seconds, clock=time.process_time)


@cache
def _problem(m: int) -> osim.Problem:
    return osim.Problem(families.plane(m), kernels.Gaussian(), losses.Ramp())


def _counts(m: int, samples: int) -> np.ndarray:
    return osim.sample(_problem(m).distribution, N, samples, device="cpu")


@cache
def _brackets(
    m: int, S: float, effort: float = 1, samples: int = SAMPLES, solver: str = "bracketing"
) -> np.ndarray:
    """The deviation found and proved, (samples, 2)."""
    options = {"solver": solver, "effort": effort, "device": "cpu"}
    each = [osim.analyze(_problem(m), x, S**-2, S, **options) for x in _counts(m, samples)]
    return np.array([(one.deviation, one.deviation_upper) for one in each])


def _width(brackets: np.ndarray) -> float:
    return float(np.mean(brackets[:, 1] / brackets[:, 0]))


def _best_of_many(m: int, S: float) -> np.ndarray:
    """By 1,024 other starts, each of 200 steps."""
    solver = Bracketing.prepare(_problem(m), Limits(S, 1))
    starts = np.random.default_rng(1).standard_normal((len(solver.starts), 1024))
    solver = eqx.tree_at(
        lambda x: (x.starts, x.budget),
        solver,
        (starts / np.linalg.norm(starts, axis=0), type(solver.budget)(1024, 200, 4, 0, 65)),
    )
    weights = _problem(m).distribution.probabilities - _counts(m, SAMPLES) / N
    found = Engine("cpu").call(
        minimize, solver, np.concatenate([weights, -weights]), np.float64(0), np.float64(S)
    )
    return -found.upper.reshape(2, -1).min(axis=0)


def _against_scip() -> Row:
    work, target = "Brackets against SCIP, m = 100, S = 3.2", "narrower after 1,000 times as long"
    if not importlib.util.find_spec("pyscipopt"):
        return Row(work, target, "not run", None, "it needs the benchmark extra")
    from bench import scip

    def run() -> None:
        osim.simulate(_problem(100), N, 3.2**-2, 3.2, replicates=256, bounds=[], device="cpu")

    run()
    own, ours = seconds(run) / 256, _brackets(100, 3.2)[:2]
    theirs = np.array([scip.deviation_bracket(_problem(100), x, 3.2, 1000 * own) for x in _counts(100, 2)])
    agree(
        "the brackets' overlap",
        max((theirs[:, 0] - ours[:, 1]).max(), (ours[:, 0] - theirs[:, 1]).max()),
        1e-5,
    )
    widths = [np.diff(x).mean() for x in (ours, theirs)]
    details = f"{own * 1e3:.0f} ms a sample through simulate, with its fit; SCIP had {1000 * own:.0f} s"
    return Row(work, target, f"{widths[0]:.3f} against {widths[1]:.3f}", widths[0] < widths[1], details)


def _smooth_gaps() -> Row:
    smooth = losses.Sigmoid(), losses.ClippedSquare(), losses.Function(lambda u: (1 - jnp.tanh(u)) / 2, 0.5)
    each = kernels.Gaussian(), kernels.Gaussian(30), kernels.Linear(), kernels.Polynomial(2), kernels.Delta()
    grid = {"lam": [1e-4, 0.01, 1], "R": [0.25, 4, 16], "replicates": 32, "bounds": [], "device": "cpu"}
    widest = max(
        osim.simulate(osim.Problem(families.plane(8), *pair), N, **grid).summary.max_gap.max()
        for pair in product(each, smooth)
    )
    details = "the widest over 3 losses, 5 kernels, radii from 0.25 to 100 and 32 samples"
    return Row("Smooth losses on 8 points", "a gap under 1e-4", f"{widest:.1e}", widest < 1e-4, details)


def _many_points(loss: losses.Loss) -> Row:
    problem = osim.Problem(families.zipf(100_000, 0.5), kernels.Delta(), loss)
    run = partial(osim.simulate, problem, 100_000, 1e-4, 10, replicates=16, bounds=[], device="cpu")
    row = run().summary.iloc[0]
    details = f"{_cpu_seconds(run) / 16:.2f} s a sample; the deviation is {row.deviation_mean:.3f}"
    work = f"Delta kernel, 100,000 points, {loss.name.replace('_', ' ')} loss"
    return Row(work, "it runs", f"a gap of {row.max_gap:.0e}", row.violations == 0, details)


def _supremum(solver: Solver, weights: np.ndarray, S: np.ndarray) -> Bracket:
    return solver.supremum(weights, S[None])


def _warm_start(m: int, samples: int) -> Row:
    problem = _problem(m)
    warm = BranchAndBound.prepare(problem, Limits(10, 10**6))
    weights = (problem.distribution.probabilities - _counts(m, samples) / N).transpose(1, 2, 0)
    gains = []
    for S in np.array([3.2, 10]):
        runs = [
            partial(Engine("cpu").call, _supremum, x, weights, S) for x in (replace(warm, scout=None), warm)
        ]
        agree("the deviation", np.abs(runs[0]().lower - runs[1]().lower).max(), 1e-12)
        without, seeded = np.min([[_cpu_seconds(run) for run in runs] for _ in range(4)], axis=0)
        gains.append(without / seeded)
    work = f"Exact deviation from a found score, m = {m}, S = 3.2"
    return Row(
        work, "faster", f"{gains[0]:.2f}×", gains[0] > 1, f"{gains[1]:.2f}× at S = 10; {samples} samples"
    )


def rows() -> Iterator[Row]:
    for m in (100, 300):
        found = _brackets(m, 3.2)[:, 0]
        share = np.mean(found / np.maximum(found, _best_of_many(m, 3.2)))
        yield Row(
            f"The deviation found, m = {m}, S = 3.2",
            "98% of the best of 1,024 starts",
            f"{share:.1%}",
            share >= 0.98,
        )
    share = np.mean(_brackets(16, 10)[:, 0] / _brackets(16, 10, solver="branch_and_bound")[:, 0])
    yield Row("The deviation found, m = 16, S = 10", "95% of the exact value", f"{share:.1%}", share >= 0.95)
    for m, effort, samples, target in (
        (100, 1, SAMPLES, 2),
        (100, 10, 4, 1.35),
        (300, 1, SAMPLES, None),
        (300, 10, 4, 1.6),
    ):
        width, *others = (_width(_brackets(m, S, effort, samples)) for S in (3.2, 10, 30))
        details = f"{others[0]:.2f} at S = 10 and {others[1]:.2f} at S = 30; {samples} samples"
        yield Row(
            f"Proved over found, m = {m}, S = 3.2, effort {effort}",
            f"at most {target}" if target else "",
            f"{width:.2f}",
            target and width <= target,
            details,
        )
    yield _against_scip()
    result = osim.simulate(_problem(2000), N, 3.2**-2, 3.2, replicates=8, device="cpu").summary
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    details = f"proved over found is {result.deviation_upper_mean[0] / result.deviation_mean[0]:.2f} there"
    yield Row(
        "Peak memory of all those, and of 2,000 points", "under 4 GB", f"{peak:.2f} GB", peak < 4, details
    )
    yield _smooth_gaps()
    yield from map(_many_points, (losses.Sigmoid(), losses.PiecewiseLinear([0.5, 1], [1, 0])))
    yield from (_warm_start(16, 1024), _warm_start(24, 128), _warm_start(32, 64))
