"""`simulate` and `load`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from oracle_sim.errors import InputError, TheoremViolated
from oracle_sim.problem import Problem
from oracle_sim.report import joint as gathering
from oracle_sim.report import write_outputs
from oracle_sim.results.result import Result
from oracle_sim.simulation import request
from oracle_sim.simulation.execution import Execution
from oracle_sim.store import folder as storage


def conclude(result: Result, figures: bool) -> Result:
    """Write a finished run's tables, then fail if the inequality did."""
    if result.folder and not result.partial:
        # Figures that are already there are redrawn in any case, or they would contradict the tables.
        write_outputs(result, result.folder, figures or (result.folder / "report.html").exists())
    if len(result.summary) and result.summary.violations.any():
        row = result.summary[result.summary.violations > 0].iloc[0]
        raise TheoremViolated(
            f"the inequality failed at n={row.n}, lam={row.lam:g}, R={row.R:g}, replicate "
            f"{row.slack_min_replicate}. That is a bug in oracle_sim: please report it with this run's "
            "settings."
        )
    return result


def simulate(
    problem: Problem,
    n: Any,
    lam: Any,
    R: Any,
    delta: Any = 0.05,
    *,
    bounds: Any = None,
    replicates: int | None = None,
    seed: int = 0,
    method: str = "monte_carlo",
    out: str | Path | None = None,
    figures: bool = True,
    solver: str = "auto",
    node_budget: int = request.NODE_BUDGET,
    device: str = "auto",
    batch_size: int | None = None,
    precision: float | dict[str, float] | None = None,
    confidence: float = 0.95,
    shard: int = 0,
    shards: int = 1,
) -> Result:
    """Tally the inequality over many samples, in every cell of the grid n x lam x R.

    `n`, `lam`, `R` and `delta` take a value or a list, and `lam` and `R` also functions of n. `bounds`
    defaults to all that apply. `replicates` defaults to 10,000; with a `precision` it is a ceiling, 1e9
    by default. With `out`, the run is saved there as it goes, and resumes from what is there.
    """
    asked = request.check(
        problem,
        n=n,
        lam=lam,
        R=R,
        delta=delta,
        bounds=bounds,
        replicates=replicates,
        seed=seed,
        method=method,
        solver=solver,
        node_budget=node_budget,
        precision=precision,
        confidence=confidence,
        shard=shard,
        shards=shards,
    )
    execution = Execution(asked, device, batch_size, None if out is None else Path(out).expanduser())
    config = asked.identity | {
        "replicates": asked.replicates,
        "device": device,
        "batch_size": execution.batch_size,
    }
    return conclude(execution.run(config), figures)


def load(folder: str | Path, *others: str | Path) -> Result:
    """The run in `folder`, or the shards and sweep jobs beneath the folders, joined."""
    alone = not others and (Path(folder).expanduser() / storage.MANIFEST).exists()
    if alone:
        home = Path(folder).expanduser()
        return replace(storage.Reader(storage.read_plan(home), [home]).result(), folder=home)
    found = gathering.studies([folder, *others])
    if len(found) > 1:
        raise InputError(
            f"{folder} holds {len(found)} studies that differ in their problem, method or seed, so they "
            "cannot be joined. Give the folders of one."
        )
    return found[0]
