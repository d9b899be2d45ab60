"""The command line's overrides, looked over before Hydra expands them."""

import math
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, Override
from hydra.errors import OverrideParseException
from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from oracle_sim.cli.config import GROUPS, options_with
from oracle_sim.errors import InputError
from oracle_sim.store import sweeps

MAX_JOBS = 100_000


def _values(override: Override) -> list[str]:
    """Of a sweep, no more than the limit and one."""
    if isinstance(pattern := override.value(), Glob):
        return pattern.filter(list(GROUPS.get(override.key_or_group, [])))
    if override.is_discrete_sweep():
        return list(islice(override.sweep_string_iterator(), MAX_JOBS + 1))
    return [override.get_value_element_as_str()]


def _parsed(arguments: Sequence[str]) -> dict[str, list[str]]:
    """The values of each key. What is no override is left for Hydra to take or refuse."""
    found, parser = {}, OverridesParser.create()
    for argument in (x for x in arguments if "=" in x and not x.startswith(("-", "~"))):
        try:
            (override,) = parser.parse_overrides([argument])
        except OverrideParseException:
            continue
        if override.is_range_sweep():
            span: Any = override.value()
            count = (span.stop - span.start) / span.step if span.step else 0
            if not 0 < count <= MAX_JOBS:  # Hydra would run no job for range(5,1), and call that a success
                cause = (
                    "is empty, so there is nothing to compute" if count <= 0 else f"has {count:,.0f} values"
                )
                raise InputError(f"{argument} {cause}. Give a range with 1 to {MAX_JOBS:,} values.")
        found[override.key_or_group] = _values(override)
    return found


def checked(arguments: list[str]) -> list[str]:
    """In a sweep over a group's options, a key that only some of them have is given to those."""
    given, found = _parsed(arguments), []
    if (jobs := math.prod(map(len, given.values()))) > MAX_JOBS:
        raise InputError(
            f"the sweep has {jobs:,} jobs, past the limit of {MAX_JOBS:,}. Give lists, as in 'n=[1,2]'."
        )
    for argument in arguments:
        group, _, key = argument.partition("=")[0].partition(".")
        options = given.get(group, []) if group in GROUPS and key else []
        having = options_with(group, key)
        lacking = [option for option in options if option in GROUPS[group] and option not in having]
        if lacking and lacking == options:
            way_out = (
                f"Leave it out, or choose {group}={' or '.join(having)}."
                if having
                else "Add --help to see its keys."
            )
            raise InputError(f"{group}={','.join(options)} has no key {key}. {way_out}")
        found.append("++" * bool(lacking) + argument)  # `config.resolved` drops it where it has no use
    return found


class DropRepaired(Callback):
    """As a sweep starts, it takes the place of the failed tasks that it repairs.

    Those differ from one of its own in a single key, or only in keys that it sweeps. If they fail again, they
    are recorded again.
    """

    def on_multirun_start(self, config: DictConfig, **_: object) -> None:
        now = _parsed(config.hydra.overrides.task)
        root = Path(config.out or config.hydra.sweep.dir).expanduser()

        def repaired(overrides: list[str]) -> bool:
            then = _parsed(overrides)
            changed = [key for key in now | then if not set(then.get(key, [""])) <= set(now.get(key, [""]))]
            if not config.out and GROUPS.keys() & changed:  # it belongs to another problem's folder
                return False
            return len(changed) <= 1 or all(len(now.get(key, [])) > 1 for key in changed)

        for folder in [root] if config.out else [root, *root.glob("*/")]:
            sweeps.drop_failures(folder, repaired)
