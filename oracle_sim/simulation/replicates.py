"""Single replicates of a run. None is stored: each is drawn again from its index."""

from collections.abc import Iterator, Sized
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from numpy.typing import NDArray

from oracle_sim import checks, theorem
from oracle_sim.backend.engine import Engine
from oracle_sim.checks import Floats
from oracle_sim.errors import InputError
from oracle_sim.problem.distribution import Distribution
from oracle_sim.results.plan import Cell
from oracle_sim.results.result import Result
from oracle_sim.sampling import Draws, Sampler
from oracle_sim.sampling.multinomial import multinomial
from oracle_sim.simulation import request
from oracle_sim.simulation.analysis import Analysis, analyze
from oracle_sim.simulation.preparation import Workbench
from oracle_sim.solvers.protocol import Solver

MAX_NUMBERS = 250_000_000
_NAMED = {"tightest": "slack_min_replicate", "sharpest": "ratio_max_replicate"}


def draw(sampler: Sampler, index: Array) -> Draws:
    return sampler.draw(index)


def values(solver: Solver, cells: theorem.Cells, counts: Array, live: Array) -> dict[str, Array]:
    """Everything about the first cell, with the replicates first."""
    outcome = theorem.evaluate(solver, cells, counts, live)
    found = (
        outcome.by_lam
        | outcome.by_cell
        | {
            "deviation": outcome.deviation.lower,
            "deviation_at_R": outcome.by_radius["deviation"][cells.R_index],
            "pitfall": outcome.pitfall.lower,
            "attained": outcome.fit.attained,
            "norm2": outcome.fit.norm2,
            "gap": outcome.gap,
            "score": outcome.fit.score,
            "predictions": jnp.where(outcome.fit.negative, -1, 1).astype(jnp.int8),
        }
    )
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
    replicates, m = checks.whole("replicates", replicates, 1, request.MAX_REPLICATES), distribution.m
    _fits_in_memory(replicates, 2 * m)
    index = checks.whole("start", start, 0, 2**62) + np.arange(replicates)
    sampler = multinomial(distribution.probabilities, request.sample_size(n), request.seed_value(seed))
    counts, done = np.empty((replicates, m, 2), np.int64), 0
    for wanted, draws in _batches(Engine(device), sampler, index, 4096 if m <= 256 else 64):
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


def _indices(row: Any, replicates: Any) -> np.ndarray:
    index = [
        row[_NAMED[x]] if isinstance(x, str) and x in _NAMED else x
        for x in checks.listed("replicate", replicates)
    ]
    return np.array(
        [
            checks.whole("replicate", x, 0, int(row.replicates) - 1 if not row.partial else 2**62)
            for x in index
        ]
    )


def _redraw(
    result: Result, row: Any, index: np.ndarray, size: int, device: str
) -> tuple[Workbench, Iterator[tuple[int, Draws]]]:
    plan = result.plan
    bench = Workbench(result.problem, plan.solver, row.S, plan.node_budget, Engine(device))
    return bench, _batches(
        bench.engine, bench.sampler(plan.method, int(row.n), row.S, plan.seed), index, size
    )


def _cell_values(result: Result, row: Any, replicates: Any, device: str) -> Iterator[dict[str, np.ndarray]]:
    index = np.arange(row.replicates) if replicates is None else _indices(row, replicates)
    size = 256 if result.problem.distribution.m <= 4096 else 16
    bench, batches = _redraw(result, row, index, size, device)
    part = bench.part(int(row.n), [Cell(row.lam, row.R, row.lam_schedule, row.R_schedule)])
    solver, cells = bench.engine.put((bench.solver, bench.cells(part)))
    for number, (wanted, draws) in enumerate(batches):
        live = np.arange(size) < wanted
        found = {name: np.full(size, row[name]) for name in ("n", "lam", "R", "oracle")}
        found["replicate"] = index[number * size : (number + 1) * size]
        found |= bench.engine.call(values, solver, cells, draws.counts, live)
        found["weight"] = 1.0 * live if draws.weight is None else np.asarray(draws.weight)
        found["counts"] = np.transpose(draws.counts, (2, 0, 1))
        yield {name: x[:wanted] for name, x in found.items()}


def per_replicate(result: Result, replicates: Any = None, *, device: str = "auto", **cell: Any) -> Replicates:
    """The values of the `replicates` (indices; by default all) in the cells chosen by n, lam and R."""
    m, summary = result.problem.distribution.m, result.select(**cell).summary
    rows = [row for _, row in summary.iterrows()]
    each = len(replicates) if isinstance(replicates, Sized) and not isinstance(replicates, str) else 1
    check_size(int(summary.replicates.sum()) if replicates is None else len(rows) * each, m)
    pieces = [piece for row in rows for piece in _cell_values(result, row, replicates, device)]
    columns = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
    counts, scores, predictions = (columns.pop(name) for name in ("counts", "score", "predictions"))
    return Replicates(pd.DataFrame(columns), counts.astype(np.int64), scores, predictions)


def analyze_replicate(
    result: Result, replicate: int | str = "tightest", *, device: str = "auto", **cell: Any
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
    _, batches = _redraw(result, row, _indices(row, replicate), 16, device)
    counts = next(batches)[1].counts[..., 0]
    return analyze(
        result.problem,
        counts,
        row.lam,
        row.R,
        solver=plan.solver,
        node_budget=plan.node_budget,
        device=device,
    )
