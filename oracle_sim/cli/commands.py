"""The commands: oracle-sim, oracle-report and oracle-explain."""

import argparse
import gc
import re
import sys
import traceback
from collections.abc import Callable
from contextlib import chdir, suppress
from functools import wraps
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from oracle_sim import checks
from oracle_sim.api import load
from oracle_sim.backend import devices
from oracle_sim.cli import config, exits, job, launchers, overrides
from oracle_sim.cli.places import places
from oracle_sim.errors import InputError
from oracle_sim.naming import Record, digest
from oracle_sim.plotting import paper
from oracle_sim.report import joint, tables, terminal
from oracle_sim.report.explanation import explain
from oracle_sim.simulation import request
from oracle_sim.simulation.analysis import analyze
from oracle_sim.simulation.execution import Execution
from oracle_sim.simulation.replicates import analyze_replicate, check_size
from oracle_sim.simulation.schedules import parse_number
from oracle_sim.store import sweeps

_CONFIGS = f"pkg://{config.PACKAGE}"


def _task(work: Callable[[Record], None]) -> Callable[[DictConfig], None]:
    """Hydra's task, here or in a launcher's worker. It works where the command was started."""

    @exits.reported
    @wraps(work)
    def task(given: DictConfig) -> None:
        runtime = HydraConfig.get()
        with chdir(runtime.runtime.cwd):
            config.refuse_shadowed(runtime)
            values = config.resolved(given, runtime.overrides.task)
            if values["device"] == "cpu":
                devices.start_on_cpu()  # before a user's own kernel or loss can start JAX
            work(values)

    return task


@_task
def simulate_task(values: Record) -> None:
    runtime, run = HydraConfig.get(), None
    where = places(values, runtime)
    task = digest(
        {key: x for key, x in values.items() if key not in ("out", "device", "batch_size", "replicates")}
    )
    try:
        asked = request.check(config.problem(values), config.settings(values))
        rows = min(checks.whole("per_replicate", values["per_replicate"], 0, 10**9), asked.replicates)
        check_size(rows * len(asked.grid), asked.problem.m)
        execution = Execution(asked)
        run = digest(execution.planner.identity)
        job.carry_out(execution, values, where.folder(run), where.root)
    except Exception as error:
        exits.exit_if_stopped()  # a task that was stopped has not failed
        if runtime.mode == RunMode.MULTIRUN or values["shards"] != 1:
            failure = sweeps.Failure(
                overrides=list(runtime.overrides.task),
                run=run,
                error=exits.one_line(error),
                traceback=traceback.format_exc().splitlines(),
            )
            with suppress(OSError):
                sweeps.mark_failure(where.root, task, failure)
        raise
    sweeps.mark_failure(where.root, task, None)


def _main(name: str, task: Callable[[DictConfig], None]) -> None:
    gc.freeze()  # what the imports made is never garbage
    with exits.plain():
        sys.argv[1:] = overrides.checked(sys.argv[1:])
        launchers.register()
        hydra.main(_CONFIGS, name, version_base="1.3")(task)()


def simulate_command() -> None:
    _main("config", simulate_task)


@_task
def _explain_task(values: Record) -> None:
    cell = {key: values[key] for key in ("n", "lam", "R") if values[key] is not None}
    if values["run"] is not None:
        keys = {re.split(r"[.=]", override.lstrip("+"))[0] for override in HydraConfig.get().overrides.task}
        if extra := sorted(keys - {"run", "replicate", "n", "lam", "R", "estimator", "device"}):
            raise InputError(f"{extra[0]} cannot be set with run=, which has its own. Leave one of them out.")
        cell |= {"estimator": values["estimator"]} if "estimator" in keys else {}
        one = analyze_replicate(load(values["run"]), values["replicate"], device=values["device"], **cell)
    elif values["counts"] is None or cell.keys() != {"lam", "R"}:
        raise InputError("there is no sample to explain. Give run=FOLDER, or counts, lam and R without n.")
    else:
        options = config.with_code({key: values[key] for key in config.ANALYZE_KEYS})
        one = analyze(config.problem(values), values["counts"], **cell, **options)
    print(explain(one))


def explain_command() -> None:
    _main("explain", _explain_task)


def report_command() -> None:
    parser = argparse.ArgumentParser(
        "oracle-report", description="Merge the shards and sweep jobs beneath the folders, and redraw."
    )
    parser.add_argument("folders", nargs="+", type=lambda text: Path(text).expanduser(), metavar="FOLDER")
    parser.add_argument("--out", type=Path, help="where to write (default: the first folder)")
    parser.add_argument(
        "--width",
        type=lambda text: parse_number(text) or text,
        default="one",
        help="of the figures: one or two columns, or inches",
    )
    parser.add_argument(
        "--epsilon",
        nargs="+",
        type=float,
        default=tables.TARGET_EPSILONS,
        help="targets for the sample sizes",
    )
    arguments, out = parser.parse_args(), terminal.console()
    with exits.plain():
        epsilon = [checks.positive("epsilon", value) for value in arguments.epsilon]
        paper.inches(arguments.width)
        results = sweeps.studies(arguments.folders)
        for result in results:
            out.print(f"{result.problem}; {result.plan.method}, seed {result.plan.seed}")
            terminal.show(result, out)
        folder = joint.write_report(
            results, arguments.folders, arguments.out, width=arguments.width, epsilon=epsilon
        )
        out.print(f"Files are in {folder}")
