"""Hydra's schemas, and a composed config as the library's objects."""

import inspect
import runpy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING as NO_DEFAULT
from dataclasses import fields, make_dataclass
from importlib import import_module, resources
from pathlib import Path
from typing import Any

import yaml
from hydra.conf import HydraConf
from hydra.core.config_store import ConfigStore
from omegaconf import MISSING, DictConfig, OmegaConf

from oracle_sim import checks
from oracle_sim.errors import InputError
from oracle_sim.naming import Record
from oracle_sim.problem import Problem, kernels, losses
from oracle_sim.problem.distribution import Distribution
from oracle_sim.problem.families import FAMILIES
from oracle_sim.problem.losses import LOSSES, SymmetricRamp
from oracle_sim.readers.tables import Layout
from oracle_sim.simulation.schedules import parse_number
from oracle_sim.simulation.settings import Settings

PACKAGE = "oracle_sim.conf"
GROUPS: dict[str, Mapping[str, Callable[..., Any]]] = {
    "distribution": {**FAMILIES, "arrays": Distribution, "counts": Distribution.from_counts, "table": Layout},
    "kernel": {**kernels.KERNELS, "function": kernels.Function},
    "loss": {**LOSSES, "symmetric_ramp": SymmetricRamp, "function": losses.Function},
}
# The settings in which "file.py:name" or "module:name" stands for a user's own.
_CODE = ("bounds", "statistics", "estimator", "solver", "lam", "R")
_DEFAULTS = {x.name: MISSING if x.default is NO_DEFAULT else x.default for x in fields(Settings)}
ANALYZE_KEYS = (
    "comparator",
    "epsilon",
    "estimator",
    "supremum",
    "seed",
    "solver",
    "node_budget",
    "effort",
    "device",
    "tuning",
)


def _schema(name: str, defaults: dict[str, object]) -> None:
    """It fixes the keys, so that a misspelt one is refused. Values are left to the library's checks, which
    accept whole floats such as 1e6 and say what to change."""

    def kind(key: str, default: object) -> object:
        return str | None if key in ("out", "run") else bool if isinstance(default, bool) else Any

    keys = dict.fromkeys(GROUPS, MISSING) | {"coarsen": None} | defaults
    ConfigStore.instance().store(
        name, make_dataclass(name, [(key, kind(key, x), x) for key, x in keys.items()])
    )


_schema("simulate_schema", _DEFAULTS | {"per_replicate": 0})
_schema(
    "explain_schema",
    dict.fromkeys(("counts", "n", "lam", "R", "run"))
    | {key: _DEFAULTS.get(key) for key in ANALYZE_KEYS}
    | {"replicate": "tightest"},
)


def _numbers(value: Any) -> Any:
    if isinstance(value, list):
        return [_numbers(item) for item in value]
    if isinstance(value, dict):
        return {key: _numbers(item) for key, item in value.items()}
    return value if not isinstance(value, str) or parse_number(value) is None else parse_number(value)


def options_with(group: str, key: str) -> list[str]:
    """The packaged options of the group that have this key."""
    texts = {
        x: resources.files(PACKAGE).joinpath(group, f"{x}.yaml").read_text("utf-8")
        for x in GROUPS.get(group, [])
        if key
    }
    return [option for option, text in texts.items() if key in yaml.safe_load(text)]


def resolved(config: DictConfig, overrides: Sequence[str] = ()) -> Record:
    """Plain values. Text such as 1/3 becomes a number, except in paths and in a table's names."""
    if absent := sorted(key for key in OmegaConf.missing_keys(config)):
        raise InputError(f"{absent[0]} has no value. Set {absent[0]}=...")
    values: Any = OmegaConf.to_container(config, resolve=True)
    for override in overrides:  # a key that was forced on every option of a swept group
        group, _, key = override.removeprefix("++").partition("=")[0].partition(".")
        having = options_with(group, key)
        if override.startswith("++") and having and values[group].get("name") not in having:
            del values[group][key]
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
    if "function" in options:
        options["function"] = _own(options["function"])
    accepted = inspect.signature(choices[name])
    try:
        accepted.bind(**options)
    except TypeError as error:
        raise InputError(
            f"{group}={name}: {error}. Its keys are: {', '.join(accepted.parameters) or 'none'}."
        ) from None
    return choices[name](**options) if path is None else Distribution.from_table(str(path), **options)


def problem(values: Record) -> Problem:
    distribution, *rest = (_build(group, values[group]) for group in GROUPS)
    return Problem(
        distribution if values["coarsen"] is None else distribution.coarsen(values["coarsen"]), *rest
    )


def _own(value: object) -> object:
    """What "file.py:name" or "module:name" names; anything else as it is."""
    if isinstance(value, list):
        return [_own(item) for item in value]
    if not isinstance(value, str) or ":" not in value:
        return value
    source, _, name = value.rpartition(":")
    with checks.users_code(f"loading {value}", f"Check {source}."):
        is_file = source.endswith(".py")
        space = runpy.run_path(str(Path(source).expanduser())) if is_file else vars(import_module(source))
    if name not in space:
        raise InputError(f"{source} has no {name!r}. Define it there.")
    found = space[name]
    if inspect.isclass(found) or not callable(found):
        return found

    def named(*arguments: object) -> object:  # so that a lambda or a partial goes by this name
        return found(*arguments)

    named.__name__ = name
    vars(named).update(__wrapped__=found)  # and keeps its signature
    return named


def with_code(values: Record) -> Record:
    return {key: _own(x) if key in _CODE else x for key, x in values.items()}


def settings(values: Record) -> Settings:
    return Settings(**with_code({key: values[key] for key in _DEFAULTS}))


def refuse_shadowed(hydra: HydraConf) -> None:
    """Hydra takes the packaged file, without a word, when a user's has the same name."""
    chosen = [f"{group}/{option}" for group, option in hydra.runtime.choices.items()]
    chosen.append(str(hydra.job.config_name))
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
