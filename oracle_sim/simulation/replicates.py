"""Single replicates of a run. None is stored: each is drawn again from its index."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from numpy.typing import NDArray

from oracle_sim import checks, estimators
from oracle_sim.backend import compiling
from oracle_sim.backend.engine import Engine
from oracle_sim.checks import Floats
from oracle_sim.errors import InputError
from oracle_sim.estimators import Estimator, Fitter
from oracle_sim.results.plan import Address, Cell, Plan
from oracle_sim.results.result import Result
from oracle_sim.sampling.protocol import Draws, Sampler
from oracle_sim.simulation.analysis import Analysis, analyze
from oracle_sim.simulation.preparation import Preparation, draw
from oracle_sim.simulation.records import Batch, Cells, Records
from oracle_sim.simulation.settings import Settings
from oracle_sim.simulation.unsolved import NO_SOLVER
from oracle_sim.solvers import SOLVERS, selection
from oracle_sim.solvers.protocol import Limits, Solver
from oracle_sim.theorem import Computed, computed

MAX_NUMBERS = 250_000_000
_NAMED = {"tightest": "slack_min_replicate", "sharpest": "ratio_max_replicate"}
_VALUES = {
    Computed(0): ("gap",),
    Computed.FIT: (
        *("attained", "empirical_objective", "norm2", "population_objective", "risk", "error"),
        *("predictions", "score"),
    ),
    Computed.DEVIATION: ("deviation", "deviation_at_R", "deviation_upper"),
    Computed.FIT | Computed.DEVIATION: (
        "pitfall",
        "slack",
        "slack_comparator",
        "slack_fit",
        "slack_minimizer",
    ),
    Computed.COMPARISON | Computed.LEAST: ("optimization_error",),
    Computed.CERTIFICATE: ("duality_gap",),
}


def values(
    solver: Solver, fitter: Fitter | None, cells: Cells, drawn: tuple[Array, Array, Array], computed: Computed
) -> dict[str, Array]:
    """Everything about the first cell, with the replicates first.

    `drawn` has counts, indices and liveness.
    """
    records = Records(Batch(solver, cells, computed, *drawn), fitter)
    names = [name for needs, each in _VALUES.items() if needs in records.computed for name in each]
    found = records.replicates(lambda r: {name: jnp.asarray(getattr(r, name)) for name in names})
    found |= {} if records.chosen is None else {"chosen_lam": records.chosen}
    return {name: x[0].T for name, x in found.items()}


def fits_in_memory(replicates: int, numbers_each: int) -> None:
    if replicates * numbers_each > MAX_NUMBERS:
        raise InputError(
            f"{replicates:,} replicates are {replicates * numbers_each:,} numbers, past the limit of "
            f"{MAX_NUMBERS:,}. Ask for at most {MAX_NUMBERS // numbers_each:,} at a time."
        )


def check_size(rows: int, m: int) -> None:
    """Refuse a table of per-replicate values that is past the limit."""
    fits_in_memory(rows, 4 * m + 16)


def _batches(engine: Engine, sampler: Sampler, index: np.ndarray, size: int) -> Iterator[tuple[int, Draws]]:
    """Draws padded to `size`, each with the number that are wanted."""
    sampler = engine.put(sampler)
    for start in range(0, len(index), size):
        wanted = index[start : start + size]
        yield len(wanted), engine.call(draw, sampler, np.pad(wanted, (0, size - len(wanted)), mode="edge"))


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


def _own(kind: str, name: str) -> InputError:
    return InputError(
        f"the {kind} {name} is a user's own, which a run folder cannot hold. Call simulate with it and the "
        "same out, and use that result."
    )


def _choice(plan: Plan) -> selection.Choice:
    if plan.code:
        return plan.code.choice
    if plan.solver not in (*SOLVERS, NO_SOLVER.name):
        raise _own("solver", plan.solver)
    return selection.choose(plan.problem, plan.solver) if plan.solver in SOLVERS else NO_SOLVER


def _estimator(plan: Plan, label: str) -> Estimator | None:
    if plan.code and label in plan.code.estimators:
        return plan.code.estimators[label]
    fitting = next((x for x in plan.estimators if x.label == label), None)
    if fitting and fitting.fingerprint:
        raise _own("estimator", label)
    return fitting and estimators.restore(re.sub(r"(_\d+)+$", "", label), fitting.parameters)


def _redraw(
    plan: Plan, row: pd.Series, index: np.ndarray, size: int, device: str
) -> tuple[Preparation, Iterator[tuple[int, Draws]]]:
    place = Cell(row.lam, row.R).place
    serving = (x.part for x in plan.selections if not x.estimators or row.estimator in x.estimators)
    part = next(x for x in serving if x.n == row.n and place in x.places)
    limits = Limits(
        max(row.S, estimators.reach([_estimator(plan, row.estimator)])), plan.node_budget, plan.effort
    )
    engine = Engine(device, brief=True)
    prepared = Preparation(plan.problem, _choice(plan).solver, limits, engine, plan.seed)
    return prepared, _batches(engine, prepared.sampler(plan.method, part, engine, part.n), index, size)


def _cell_values(
    result: Result, row: pd.Series, replicates: object, device: str
) -> Iterator[dict[str, np.ndarray]]:
    index = np.arange(row.replicates) if replicates is None else _indices(row, replicates)
    plan, size = result.plan, 256 if result.problem.m <= 4096 else 16
    estimator = _estimator(plan, row.estimator)
    fitter = estimator and estimator.prepare(result.problem)
    prepared, batches = _redraw(plan, row, index, size, device)
    cells = prepared.cells(prepared.part(Address("", 0), int(row.n), [Cell(row.lam, row.R)]))
    arguments = prepared.engine.put((prepared.solver, fitter, cells))
    program = compiling.bound(
        values, computed=computed([fitter.exact] if fitter else [], Computed.DEVIATION in plan.computed)
    )
    for number, (wanted, draws) in enumerate(batches):
        live, own = np.arange(size) < wanted, np.resize(index[number * size : (number + 1) * size], size)
        found = {name: np.full(size, row[name]) for name in ("n", "lam", "R", "oracle")} | {"replicate": own}
        solved = prepared.engine.call(program, *arguments, (draws.counts, own, live))
        found |= {name: np.asarray(x) for name, x in solved.items()}
        if estimator and estimator.candidates:
            found["chosen_lam"] = np.array(estimator.candidates)[found["chosen_lam"]]
        found["weight"] = 1.0 * live if draws.weight is None else np.asarray(draws.weight)
        found["estimator"] = np.full(size, row.estimator, object)
        found["counts"] = np.transpose(draws.counts, (2, 0, 1))
        found.setdefault("score", np.full((size, result.problem.m), np.nan))
        found.setdefault("predictions", np.zeros((size, result.problem.m), np.int8))
        yield {name: x[:wanted] for name, x in found.items()}


def per_replicate(
    result: Result, replicates: object = None, *, device: str = "auto", **cell: object
) -> Replicates:
    """The values of the `replicates` (indices; by default all) in the cells chosen by n, lam, R and
    estimator. With no estimator, scores are NaN and predictions 0."""
    result = result.select(**cell).one()
    m, summary = result.problem.m, result.summary
    rows = [row for _, row in summary.iterrows()]
    if replicates is None:
        check_size(int(summary.replicates.sum()), m)
    else:
        most = MAX_NUMBERS // ((4 * m + 16) * max(len(rows), 1))
        replicates = checks.listed("replicates", replicates, most, "Ask for fewer at a time.")
    pieces = [piece for row in rows for piece in _cell_values(result, row, replicates, device)]
    counts, scores, predictions = (
        np.concatenate([piece.pop(name) for piece in pieces]) for name in ("counts", "score", "predictions")
    )
    table = pd.concat(map(pd.DataFrame, pieces), ignore_index=True)
    return Replicates(table, counts.astype(np.int64), scores, predictions)


def analyze_replicate(
    result: Result, replicate: int | str = "tightest", *, device: str = "auto", **cell: object
) -> Analysis:
    """One replicate by its index, or the "tightest" (least slack) or "sharpest" (largest ratio).

    A name picks the extreme over all cells chosen by n, lam and R; an index needs a single cell.
    """
    result = result.select(**cell).one()
    summary, plan = result.summary, result.plan
    if isinstance(replicate, str) and replicate not in _NAMED:
        raise InputError(f"replicate={replicate!r} is unknown. Give an index, tightest or sharpest.")
    if isinstance(replicate, str) and not summary.empty and not result.has("slack_min"):
        raise InputError(f"replicate={replicate} needs the slack, which this run skipped. Give an index.")
    rows = len(summary.drop_duplicates(["n", "lam", "R", "estimator"]))
    if not rows or (not isinstance(replicate, str) and rows > 1):
        raise InputError(f"replicate={replicate} is in {rows} cells. Choose one by n, lam, R and estimator.")
    if replicate == "sharpest":
        summary = summary.sort_values("ratio_max", ascending=False)
    row = (summary.sort_values("slack_min") if replicate == "tightest" else summary).iloc[0]
    index = _indices(row, replicate)
    counts = next(_redraw(plan, row, index, 16, device)[1])[1].counts[..., 0]
    return analyze(
        result.problem,
        counts,
        row.lam,
        row.R,
        estimator=_estimator(plan, row.estimator) or Settings.estimator,
        supremum=Computed.DEVIATION in plan.computed,
        solver=Settings.solver if (choice := _choice(plan)) is NO_SOLVER else choice.solver,
        node_budget=plan.node_budget,
        effort=plan.effort,
        seed=plan.seed,
        replicate=int(index[0]),
        device=device,
    )
