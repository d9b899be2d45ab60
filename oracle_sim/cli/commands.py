"""The commands: oracle-sim, oracle-report and oracle-explain."""

import argparse
import inspect
import re
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from oracle_sim import checks
from oracle_sim.api import load
from oracle_sim.backend import engine
from oracle_sim.cli import config, job
from oracle_sim.cli import exits as endings
from oracle_sim.errors import InputError
from oracle_sim.report import joint as gathering
from oracle_sim.report import tables, terminal
from oracle_sim.report.explanation import explain
from oracle_sim.results.plan import digest
from oracle_sim.simulation import request
from oracle_sim.simulation.analysis import analyze
from oracle_sim.simulation.execution import Execution
from oracle_sim.simulation.replicates import analyze_replicate, check_size
from oracle_sim.store import folder as storage

_CONFIGS = f"pkg://{config.PACKAGE}"


def _start(given: DictConfig) -> dict[str, Any]:
    config.refuse_shadowed(HydraConfig.get())
    engine.keep_compilations()
    return config.resolved(given)


@endings.reported
def simulate_task(given: DictConfig) -> None:
    """One job, here or in a launcher's worker."""
    values, runtime, run = _start(given), HydraConfig.get(), None
    sweeping = runtime.mode == RunMode.MULTIRUN
    root = Path(values["out"]).expanduser() if values["out"] else config.default_folder(values)
    task = digest(
        {key: x for key, x in values.items() if key not in ("out", "device", "batch_size", "replicates")}
    )
    try:
        arguments = {key: values[key] for key in inspect.signature(request.check).parameters if key in values}
        asked = request.check(
            config.problem(values), **arguments | {"bounds": config.bounds(values["bounds"])}
        )
        rows = min(checks.whole("per_replicate", values["per_replicate"], 0, 10**9), asked.replicates)
        check_size(rows * asked.cell_count, asked.problem.distribution.m)
        run = digest(asked.identity)
        folder = root / run if sweeping or not values["out"] else root
        job.carry_out(Execution(asked, values["device"], values["batch_size"], folder), values, folder, root)
    except Exception as error:
        if sweeping or values["shards"] != 1:
            details = {
                "overrides": list(runtime.overrides.task),
                "run": run,
                "error": endings.one_line(error),
            }
            with suppress(OSError):
                storage.mark_failure(root, task, details | {"traceback": traceback.format_exc().splitlines()})
        raise
    storage.mark_failure(root, task, None)


def simulate_command() -> None:
    with endings.plain():
        for argument in sys.argv[1:]:
            config.refuse_empty_sweep(argument)
        hydra.main(_CONFIGS, "config", version_base="1.3")(simulate_task)()


@endings.reported
def _explain_task(given: DictConfig) -> None:
    values = _start(given)
    cell = {key: values[key] for key in ("n", "lam", "R") if values[key] is not None}
    if values["run"] is not None:
        keys = {re.split(r"[.=]", override.lstrip("+"))[0] for override in HydraConfig.get().overrides.task}
        if extra := sorted(keys - {"run", "replicate", "n", "lam", "R", "device"}):
            raise InputError(f"{extra[0]} cannot be set with run=, which has its own. Leave one of them out.")
        one = analyze_replicate(load(values["run"]), values["replicate"], device=values["device"], **cell)
    elif values["counts"] is None or cell.keys() != {"lam", "R"}:
        raise InputError("there is no sample to explain. Give run=FOLDER, or counts, lam and R without n.")
    else:
        options = {key: values[key] for key in ("comparator", "epsilon", "solver", "node_budget", "device")}
        one = analyze(config.problem(values), values["counts"], **cell, **options)
    print(explain(one))


def explain_command() -> None:
    with endings.plain():
        hydra.main(_CONFIGS, "explain", version_base="1.3")(_explain_task)()


def report_command() -> None:
    parser = argparse.ArgumentParser(
        "oracle-report", description="Merge the shards and sweep jobs beneath the folders, and redraw."
    )
    parser.add_argument("folders", nargs="+", type=lambda text: Path(text).expanduser(), metavar="FOLDER")
    parser.add_argument("--out", type=Path, help="where to write (default: the first folder)")
    parser.add_argument(
        "--width", choices=["one", "two"], default="one", help="the figures' width in columns"
    )
    parser.add_argument(
        "--epsilon",
        nargs="+",
        type=float,
        default=tables.TARGET_EPSILONS,
        help="targets for the sample sizes",
    )
    arguments, out = parser.parse_args(), terminal.console()
    with endings.plain():
        epsilon = [checks.positive("epsilon", value) for value in arguments.epsilon]
        results = gathering.studies(arguments.folders)
        for result in results:
            out.print(f"{result.problem}; {result.plan.method}, seed {result.plan.seed}")
            terminal.show(result, out)
        folder = gathering.write_report(
            results, arguments.folders, arguments.out, width=arguments.width, epsilon=epsilon
        )
        out.print(f"Files are in {folder}")
