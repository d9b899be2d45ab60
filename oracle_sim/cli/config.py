"""Hydra's schemas, and a composed config as the library's objects."""

import inspect
import re
import runpy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module, resources
from pathlib import Path
from typing import Any

from hydra.conf import HydraConf
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import MISSING, DictConfig, OmegaConf

from oracle_sim.bounds import Custom
from oracle_sim.errors import InputError
from oracle_sim.problem import Problem
from oracle_sim.problem.distribution import Distribution
from oracle_sim.problem.families import FAMILIES
from oracle_sim.problem.kernels import KERNELS
from oracle_sim.problem.losses import LOSSES, SymmetricRamp
from oracle_sim.readers.tables import Layout
from oracle_sim.simulation.schedules import parse_number

PACKAGE = "oracle_sim.conf"
GROUPS: dict[str, Mapping[str, Callable[..., Any]]] = {
    "distribution": {**FAMILIES, "arrays": Distribution, "counts": Distribution.from_counts, "table": Layout},
    "kernel": KERNELS,
    "loss": {**LOSSES, "symmetric_ramp": SymmetricRamp},
}


# The schemas fix the keys, so that a misspelt one is refused. Values are left to the library's checks,
# which accept whole floats such as 1e6 and say what to change. Defaults are in the YAML files.
@dataclass
class _Common:
    distribution: Any = MISSING
    kernel: Any = MISSING
    loss: Any = MISSING
    n: Any = MISSING
    lam: Any = MISSING
    R: Any = MISSING
    solver: str = MISSING
    node_budget: Any = MISSING
    device: str = MISSING


@dataclass
class SimulateSchema(_Common):
    delta: Any = MISSING
    bounds: Any = MISSING
    replicates: Any = MISSING
    seed: Any = MISSING
    method: str = MISSING
    precision: Any = MISSING
    confidence: Any = MISSING
    out: str | None = MISSING
    figures: bool = MISSING
    per_replicate: Any = MISSING
    batch_size: Any = MISSING
    shard: Any = MISSING
    shards: Any = MISSING


@dataclass
class ExplainSchema(_Common):
    counts: Any = MISSING
    comparator: Any = MISSING
    epsilon: Any = MISSING
    run: str | None = MISSING
    replicate: Any = MISSING


ConfigStore.instance().store("simulate_schema", SimulateSchema)
ConfigStore.instance().store("explain_schema", ExplainSchema)
OmegaConf.register_new_resolver(
    "oracle_sim.root", lambda out: str(Path(out or "runs").expanduser()), replace=True
)


def _numbers(value: Any) -> Any:
    if isinstance(value, list):
        return [_numbers(item) for item in value]
    if isinstance(value, dict):
        return {key: _numbers(item) for key, item in value.items()}
    return value if not isinstance(value, str) or parse_number(value) is None else parse_number(value)


def resolved(config: DictConfig) -> dict[str, Any]:
    """Plain values. Text such as 1/3 becomes a number, except in paths and in a table's names."""
    if absent := sorted(key for key in OmegaConf.missing_keys(config)):
        raise InputError(f"{absent[0]} has no value. Set {absent[0]}=...")
    values: Any = OmegaConf.to_container(config, resolve=True)
    texts = {"out", "run", "solver", "method", "device"}
    if "path" in values["distribution"]:
        texts.add("distribution")
    return {key: value if key in texts else _numbers(value) for key, value in values.items()}


def _build(group: str, options: Any) -> Any:
    choices = GROUPS[group]
    if not isinstance(options, dict) or options.get("name") not in list(choices):
        raise InputError(f"{group} is {options!r:.60}, with no known name. Choose {', '.join(choices)}.")
    options = dict(options)
    name = options.pop("name")
    path = options.pop("path", "") if name == "table" else None
    accepted = inspect.signature(choices[name])
    try:
        accepted.bind(**options)
    except TypeError as error:
        raise InputError(
            f"{group}={name}: {error}. Its keys are: {', '.join(accepted.parameters) or 'none'}."
        ) from None
    return choices[name](**options) if path is None else Distribution.from_table(str(path), **options)


def problem(values: dict[str, Any]) -> Problem:
    return Problem(*(_build(group, values[group]) for group in GROUPS))


def _bound(value: Any) -> Any:
    """A user's function from "file.py:name" or "module:name"; anything else as it is."""
    if not isinstance(value, str) or ":" not in value:
        return value
    source, _, name = value.rpartition(":")
    try:
        space = (
            runpy.run_path(str(Path(source).expanduser()))
            if source.endswith(".py")
            else vars(import_module(source))
        )
    except Exception as error:
        raise InputError(f"the bound {value} cannot be loaded: {error!r}. Check {source}.") from error
    if not callable(space.get(name)):
        raise InputError(f"{source} has no function {name!r}. Define {name}(n, delta, S, problem) there.")
    return Custom(space[name], name)


def bounds(values: Any) -> Any:
    return [_bound(value) for value in values] if isinstance(values, list) else _bound(values)


def default_folder(values: dict[str, Any]) -> Path:
    """Where runs go without `out`: each in a subfolder of this, named by its hash."""
    names = [values[group]["name"] for group in GROUPS]
    if names[0] == "table":
        names[0] = re.sub(r"\W+", "_", Path(str(values["distribution"]["path"])).stem)
    return Path("runs", "-".join(names))


def refuse_shadowed(hydra: HydraConf) -> None:
    """Hydra takes the packaged file, without a word, when a user's has the same name."""
    chosen = [f"{group}/{option}" for group, option in hydra.runtime.choices.items()] + [
        str(hydra.job.config_name)
    ]
    sources = [source for source in hydra.runtime.config_sources if source.provider != "hydra"]
    if PACKAGE not in sources[0].path:
        return
    for name in (name.removesuffix(".yaml") + ".yaml" for name in chosen):
        packaged = resources.files(PACKAGE).joinpath(name)
        for own in (Path(source.path, name) for source in sources[1:] if source.schema == "file"):
            if own.is_file() and packaged.is_file() and own.read_bytes() != packaged.read_bytes():
                raise InputError(
                    f"{own} would be ignored, because a packaged config has its name. Rename it."
                )


def refuse_empty_sweep(argument: str) -> None:
    """Hydra runs no job for range(5,1), and calls that a success."""
    if "range(" in argument and not argument.startswith("-"):
        (override,) = OverridesParser.create().parse_overrides([argument])
        if override.is_range_sweep() and next(override.sweep_iterator(), None) is None:
            raise InputError(
                f"{argument} is empty, so there is nothing to compute. Give a range with values in it."
            )
