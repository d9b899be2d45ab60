"""The commands: oracle-sim, oracle-report and oracle-explain."""

import argparse
import errno
import gc
import inspect
import os
import re
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from oracle_sim import checks, config, engine, gathering, job, request, storage
from oracle_sim.analysis import analyze
from oracle_sim.execution import Execution
from oracle_sim.explanation import explain
from oracle_sim.plan import digest
from oracle_sim.replicates import analyze_replicate, check_size
from oracle_sim.report import tables, terminal
from oracle_sim.run import TheoremViolated, load

_CONFIGS = f"pkg://{config.PACKAGE}"
_RESUME = "Finished blocks are kept: rerun the same command to continue."
_EXPECTED = (ValueError, OSError, TheoremViolated, HydraException, OmegaConfBaseException, YAMLError)


class _Terminated(KeyboardInterrupt):
    pass


def _terminate(number: int, frame: FrameType | None) -> None:
    raise _Terminated


def _one_line(error: BaseException) -> str:
    """The cause and the way out, without Hydra's search path and type names."""
    if isinstance(error, OSError):
        way_out = (
            f"Free some space. {_RESUME}"
            if error.errno in (errno.ENOSPC, errno.EDQUOT)
            else "Choose another out."
        )
        return f"cannot use {error.filename}: {error.strerror}. {way_out}"
    text = str(error).split("Config search path")[0].split("    full_key")[0]
    if unknown := re.search(r"Could not override '(.*?)'\.\s+To append", text):
        return f"the key {unknown[1]} is unknown. Add --help to see the keys of the groups chosen."
    if "See https://hydra.cc" in text or "LexerNoViableAlt" in text:
        text = (
            text.split("See https")[0] + """. Quote a value with special characters twice: 'key="a=b ~ë"'."""
        )
    if (
        isinstance(error, HydraException)
        and isinstance(error.__cause__, OmegaConfBaseException)
        and "'" not in text[-3:]
    ):
        text += f": {_one_line(error.__cause__)}"
    if "hydra/launcher/submitit" in text or "submitit_" in text:
        return "launcher presets need hydra-submitit-launcher. Install oracle_sim with its cluster extra."
    return " ".join(re.sub(r"\n\t", ", ", text.replace(":\n\t", ": ")).split())


@contextmanager
def _plain_errors() -> Iterator[None]:
    os.environ["HYDRA_FULL_ERROR"] = "1"  # makes Hydra raise, and leave the printing to us
    gc.freeze()  # the collector would otherwise walk every imported module again and again
    signal.signal(signal.SIGTERM, _terminate)
    try:
        yield
    except KeyboardInterrupt as stop:
        number = signal.SIGTERM if isinstance(stop, _Terminated) else signal.SIGINT
        print(f"Stopped by {number.name}. {_RESUME}", file=sys.stderr)
        sys.exit(128 + number)
    except _EXPECTED as error:
        sys.exit(f"Error: {_one_line(error)}")


def _start(given: DictConfig) -> dict[str, Any]:
    config.refuse_shadowed(HydraConfig.get())
    engine.keep_compilations()
    return config.resolved(given)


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
        check_size(rows * sum(map(len, asked.grid.values())), asked.problem.distribution.m)
        run = digest(asked.identity)
        folder = root / run if sweeping or not values["out"] else root
        job.carry_out(Execution(asked, values["device"], values["batch_size"], folder), values, folder, root)
    except Exception as error:
        if "submitit" in str(runtime.launcher._target_):
            traceback.print_exc()  # the launcher would log the task as completed
        if sweeping or values["shards"] != 1:
            details = {"overrides": list(runtime.overrides.task), "run": run, "error": _one_line(error)}
            with suppress(OSError):
                storage.mark_failure(root, task, details | {"traceback": traceback.format_exc().splitlines()})
        raise
    storage.mark_failure(root, task, None)


def simulate_command() -> None:
    with _plain_errors():
        for argument in sys.argv[1:]:
            config.refuse_empty_sweep(argument)
        hydra.main(_CONFIGS, "config", version_base="1.3")(simulate_task)()


def _explain_task(given: DictConfig) -> None:
    values = _start(given)
    cell = {key: values[key] for key in ("n", "lam", "R") if values[key] is not None}
    if values["run"] is not None:
        keys = {re.split(r"[.=]", override.lstrip("+"))[0] for override in HydraConfig.get().overrides.task}
        if extra := sorted(keys - {"run", "replicate", "n", "lam", "R", "device"}):
            raise ValueError(f"{extra[0]} cannot be set with run=, which has its own. Leave one of them out.")
        one = analyze_replicate(load(values["run"]), values["replicate"], device=values["device"], **cell)
    elif values["counts"] is None or cell.keys() != {"lam", "R"}:
        raise ValueError("there is no sample to explain. Give run=FOLDER, or counts, lam and R without n.")
    else:
        options = {key: values[key] for key in ("comparator", "epsilon", "solver", "node_budget", "device")}
        one = analyze(config.problem(values), values["counts"], **cell, **options)
    print(explain(one))


def explain_command() -> None:
    with _plain_errors():
        hydra.main(_CONFIGS, "explain", version_base="1.3")(_explain_task)()


def report_command() -> None:
    parser = argparse.ArgumentParser(
        "oracle-report", description="Merge the shards and sweep jobs beneath the folders, and redraw."
    )
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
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
    with _plain_errors():
        epsilon = [checks.positive("epsilon", value) for value in arguments.epsilon]
        results = gathering.studies(arguments.folders)
        for result in results:
            out.print(f"{result.problem}; {result.plan.method}, seed {result.plan.seed}")
            terminal.show(result, out)
        first = arguments.folders[0].expanduser()
        folder = gathering.write_report(results, first, arguments.out, width=arguments.width, epsilon=epsilon)
        out.print(f"Files are in {folder}")
