"""Single replicates of a run. None is stored: each is drawn again from its index."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jax import Array
from numpy.typing import NDArray

from oracle_sim import checks, estimators
from oracle_sim.backend.engine import Engine
from oracle_sim.checks import Floats
from oracle_sim.errors import InputError
from oracle_sim.estimators import Fitter
from oracle_sim.problem.distribution import Distribution
from oracle_sim.results.plan import Address, Cell, Code, Plan
from oracle_sim.results.result import Result
from oracle_sim.sampling.multinomial import multinomial
from oracle_sim.sampling.protocol import Draws, Sampler
from oracle_sim.simulation import settings
from oracle_sim.simulation.analysis import Analysis, analyze
from oracle_sim.simulation.preparation import Preparation
from oracle_sim.simulation.records import Cells, Records
from oracle_sim.solvers import SOLVERS, selection
from oracle_sim.solvers.protocol import Limits, Solver

MAX_NUMBERS = 250_000_000
_NAMED = {"tightest": "slack_min_replicate", "sharpest": "ratio_max_replicate"}
_VALUES = (
    *("attained", "deviation", "deviation_at_R", "empirical_objective", "gap", "norm2", "pitfall"),
    *("population_objective", "predictions", "risk", "score"),
    *("slack", "slack_comparator", "slack_fit", "slack_minimizer"),
)


def draw(sampler: Sampler, index: Array) -> Draws:
    return sampler.draw(index)


def values(solver: Solver, fitter: Fitter, cells: Cells, counts: Array, live: Array) -> dict[str, Array]:
    """Everything about the first cell, with the replicates first."""
    records = Records(solver, fitter, cells, counts, live)
    found, _ = records.replicates(lambda r: {name: getattr(r, name) for name in _VALUES}, lambda _: {})
    return {name: x[0].T for name, x in found.items()}


def _fits_in_memory(replicates: int, numbers_each: int) -> None:
    if replicates * numbers_each > MAX_NUMBERS:
        raise InputError(
            f"{replicates:,} replicates are {replicates * numbers_each:,} numbers, past the limit of "
            f"{MAX_NUMBERS:,}. Ask for at most {MAX_NUMBERS // numbers_each:,} at a time."
        )


def check_size(rows: int, m: int) -> None:
    """Refuse a table of per-replicate values that is past the limit."""
    _fits_in_memory(rows, 4 * m + 16)


def _batches(engine: Engine, sampler: Sampler, index: np.ndarray, size: int) -> Iterator[tuple[int, Draws]]:
    """Draws padded to `size`, each with the number that are wanted."""
    sampler = engine.put(sampler)
    for start in range(0, len(index), size):
        wanted = index[start : start + size]
        yield len(wanted), engine.call(draw, sampler, np.pad(wanted, (0, size - len(wanted)), mode="edge"))


def sample(
    distribution: Distribution,
    n: int,
    replicates: int,
    seed: int = 0,
    *,
    start: int = 0,
    device: str = "auto",
) -> NDArray[np.int64]:
    """The counts (replicates, m, 2) that `simulate` draws, from replicate `start` on."""
    replicates, m = checks.whole("replicates", replicates, 1, settings.MAX_REPLICATES), distribution.m
    _fits_in_memory(replicates, 2 * m)
    index = checks.whole("start", start, 0, 2**62) + np.arange(replicates)
    with (engine := Engine(device)).scope():
        sampler = multinomial(distribution.probabilities, settings.sample_size(n), settings.seed(seed))
    counts, done = np.empty((replicates, m, 2), np.int64), 0
    for wanted, draws in _batches(engine, sampler, index, 4096 if m <= 256 else 64):
        counts[done : done + wanted] = draws.counts[..., :wanted].transpose(2, 0, 1)
        done += wanted
    return counts


@dataclass(frozen=True, eq=False)
class Replicates:
    """`table` has a row per replicate, and the arrays have the same rows. `table.weight` is 1, or the
    outcome's probability under `exact`, or the likelihood ratio under `rare_event`."""

    table: pd.DataFrame
    counts: NDArray[np.int64]  # (rows, m, 2)
    scores: Floats  # (rows, m)
    predictions: NDArray[np.int8]  # (rows, m)


def _indices(row: pd.Series, replicates: object) -> np.ndarray:
    index = [
        row[_NAMED[x]] if isinstance(x, str) and x in _NAMED else x
        for x in checks.listed("replicate", replicates, MAX_NUMBERS)
    ]
    return np.array(
        [
            checks.whole("replicate", x, 0, int(row.replicates) - 1 if not row.partial else 2**62)
            for x in index
        ]
    )


def _code(plan: Plan) -> Code:
    if plan.code:
        return plan.code
    for kind, name, known in (
        ("solver", plan.solver, SOLVERS),
        ("estimator", plan.estimator.label, estimators.ESTIMATORS),
    ):
        if name not in known:
            raise InputError(
                f"the {kind} {name} is a user's own, which a run folder cannot hold. Call simulate with it "
                "and the same out, and use that result."
            )
    return Code(selection.choose(plan.problem, plan.solver), estimators.as_estimator(plan.estimator.label))


def _redraw(
    plan: Plan, code: Code, row: pd.Series, index: np.ndarray, size: int, device: str
) -> tuple[Preparation, Iterator[tuple[int, Draws]]]:
    prepared = Preparation(
        plan.problem, code.choice.solver, Limits(row.S, plan.node_budget, plan.effort), Engine(device)
    )
    sampler = prepared.sampler(plan.method, int(row.n), row.S, plan.seed)
    return prepared, _batches(prepared.engine, sampler, index, size)


def _cell_values(
    result: Result, row: pd.Series, replicates: object, device: str
) -> Iterator[dict[str, np.ndarray]]:
    index = np.arange(row.replicates) if replicates is None else _indices(row, replicates)
    size, code = 256 if result.problem.m <= 4096 else 16, _code(result.plan)
    prepared, batches = _redraw(result.plan, code, row, index, size, device)
    part = prepared.part(Address("", 0), int(row.n), [Cell(row.lam, row.R)], np.zeros(0), None)
    arguments = prepared.engine.put(
        (prepared.solver, code.estimator.prepare(result.problem), prepared.cells(part))
    )
    for number, (wanted, draws) in enumerate(batches):
        live = np.arange(size) < wanted
        found = {name: np.full(size, row[name]) for name in ("n", "lam", "R", "oracle")}
        found["replicate"] = index[number * size : (number + 1) * size]
        computed = prepared.engine.call(values, *arguments, draws.counts, live)
        found |= {name: np.asarray(x) for name, x in computed.items()}
        found["weight"] = 1.0 * live if draws.weight is None else np.asarray(draws.weight)
        found["counts"] = np.transpose(draws.counts, (2, 0, 1))
        yield {name: x[:wanted] for name, x in found.items()}


def per_replicate(
    result: Result, replicates: object = None, *, device: str = "auto", **cell: object
) -> Replicates:
    """The values of the `replicates` (indices; by default all) in the cells chosen by n, lam and R."""
    m, summary = result.problem.distribution.m, result.select(**cell).summary
    rows = [row for _, row in summary.iterrows()]
    if replicates is None:
        check_size(int(summary.replicates.sum()), m)
    else:
        most = MAX_NUMBERS // ((4 * m + 16) * max(len(rows), 1))
        replicates = checks.listed("replicates", replicates, most, "Ask for fewer at a time.")
    pieces = [piece for row in rows for piece in _cell_values(result, row, replicates, device)]
    columns = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
    counts, scores, predictions = (columns.pop(name) for name in ("counts", "score", "predictions"))
    return Replicates(pd.DataFrame(columns), counts.astype(np.int64), scores, predictions)


def analyze_replicate(
    result: Result, replicate: int | str = "tightest", *, device: str = "auto", **cell: object
) -> Analysis:
    """One replicate by its index, or the "tightest" (least slack) or "sharpest" (largest ratio).

    A name picks the extreme over all cells chosen by n, lam and R; an index needs a single cell.
    """
    summary, plan = result.select(**cell).summary, result.plan
    if isinstance(replicate, str) and replicate not in _NAMED:
        raise InputError(f"replicate={replicate!r} is unknown. Give an index, tightest or sharpest.")
    if summary.empty or (
        not isinstance(replicate, str) and len(summary.drop_duplicates(["n", "lam", "R"])) > 1
    ):
        raise InputError(f"replicate={replicate} is in {len(summary)} cells. Choose one by n, lam and R.")
    row = (
        summary.sort_values("ratio_max", ascending=False)
        if replicate == "sharpest"
        else summary.sort_values("slack_min")
    )
    row = row.iloc[0]
    code = _code(plan)
    _, batches = _redraw(plan, code, row, _indices(row, replicate), 16, device)
    counts = next(batches)[1].counts[..., 0]
    return analyze(
        result.problem,
        counts,
        row.lam,
        row.R,
        estimator=code.estimator,
        solver=code.choice.solver,
        node_budget=plan.node_budget,
        effort=plan.effort,
        device=device,
    )
