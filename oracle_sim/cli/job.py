"""One job of `oracle-sim`: says what it will do, does it with a progress bar, and shows the result."""

import time
from pathlib import Path

import pandas as pd
from rich.console import Console

from oracle_sim.api import conclude
from oracle_sim.naming import Record
from oracle_sim.report import progress, terminal, write_csv
from oracle_sim.results.plan import Plan
from oracle_sim.results.result import Result
from oracle_sim.simulation import timing
from oracle_sim.simulation.execution import Execution
from oracle_sim.simulation.replicates import per_replicate

_LOG_EVERY = 30  # seconds between lines of progress, where there is no terminal to draw a bar on


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} h"


def _announce(execution: Execution, figures: bool, out: Console) -> None:
    request = execution.request
    problem, cells = request.problem, len(request.grid)
    size = (
        f"{sum(filter(None, request.outcomes.values())):,} outcomes in all"
        if not request.method.random
        else f"{'up to ' * bool(request.precision)}{request.replicates:,} replicates each"
    )
    shard = f", shard {request.shard} of {request.shards}" * (request.shards > 1)
    seconds = timing.seconds(request, execution.engine, figures)
    cost = f"roughly {_duration(seconds)}" + " for the first 1,024 replicates" * bool(request.precision)
    out.print(f"Distribution  {problem.distribution}")
    if problem.distribution.features:
        out.print(f"Features      {', '.join(problem.distribution.features)}")
    out.print(f"Kernel, loss  {problem.kernel}, {problem.loss}")
    out.print(f"Solver        {request.choice.name}: {request.choice.offer.reason}")
    out.print(f"Work          {request.method}, {cells:,} cell{'s' * (cells > 1)}, {size}{shard}")
    out.print(f"Device        {execution.engine}; {cost}, and {execution.memory / 2**20:,.0f} MB of arrays")


def _compute(execution: Execution, plan: Plan, config: Record, out: Console) -> Result:
    found, done, logged = 0, 0, time.monotonic()
    with progress.bar(plan.work) as bar:

        def advance(computed: int, stored: int) -> None:
            nonlocal found, done, logged
            found, done = found + stored, done + computed + stored
            bar.update(computed + stored)
            if bar.disable and time.monotonic() - logged > _LOG_EVERY:
                out.print(f"{done:,} replicates done")
                logged = time.monotonic()

        result = execution.run(plan, config, advance)
    if done > found:
        timing.mark_compiled(execution.request, execution.engine)
    if found:
        out.print(f"Resumed       {found:,} replicates were stored, and {done - found:,} were computed")
    if execution.reader.damaged:
        out.print(f"Repaired      {len(execution.reader.damaged)} damaged block file(s) were passed over")
    return result


def _replicates_table(result: Result, count: int, device: str) -> pd.DataFrame:
    found = per_replicate(result, range(min(count, result.summary.replicates.min())), device=device)
    arrays = {
        "minus": found.counts[..., 0],
        "plus": found.counts[..., 1],
        "score": found.scores,
        "prediction": found.predictions,
    }
    return pd.concat(
        [found.table, *(pd.DataFrame(x).add_prefix(f"{name}_") for name, x in arrays.items())], axis=1
    )


def carry_out(execution: Execution, config: Record, folder: Path, root: Path) -> None:
    """`root` is the folder that holds this job's and its siblings'."""
    out = terminal.console()
    _announce(execution, config["figures"], out)
    plan = execution.plan(folder)
    result = _compute(execution, plan, config, out)
    if result.partial:
        out.print(f"This shard is done, and others are not. Merge them with: oracle-report {root}")
    else:
        terminal.show(result, out)
    conclude(result, config["figures"])
    if config["per_replicate"] and not result.partial:
        write_csv(
            _replicates_table(result, int(config["per_replicate"]), config["device"]),
            folder / "replicates.csv",
        )
    out.print(f"Files are in {folder}")
