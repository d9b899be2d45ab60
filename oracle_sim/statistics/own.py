"""A user's own statistics: checked, identified, and kept without their code."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NoReturn

import jax.numpy as jnp
from jax import Array

from oracle_sim import checks, naming, own_functions
from oracle_sim.checks import ROUNDING
from oracle_sim.errors import InputError
from oracle_sim.naming import Record
from oracle_sim.statistics.built_in import BUILT_IN, QUANTILES
from oracle_sim.statistics.kinds import Largest, Least, Mean, Rate, Statistic, Terms
from oracle_sim.statistics.tally import Tally
from oracle_sim.theorem import Computed, Fit, Replicate

KINDS: dict[str, type[Statistic]] = {"mean": Mean, "rate": Rate, "least": Least, "largest": Largest}
MAX_STATISTICS = 64
_TAKEN = {"coverage", "oracle", *(x.name for x in BUILT_IN), *(f"deviation_q{x:02}" for x in QUANTILES)}


def checked(given: object, m: int, computed: Computed) -> tuple[Statistic, ...]:
    """From functions of one replicate, or from a Mean, Rate, Least or Largest of one."""
    values = [] if given is None else checks.listed("statistics", given, MAX_STATISTICS, empty=True)
    for value in values:
        if type(value) not in KINDS.values() and (isinstance(value, Statistic) or not callable(value)):
            raise InputError(
                f"statistics has {value!r:.60}. Give a function of one replicate (on the command line, "
                "file.py:function), or a Mean, Rate, Least or Largest of one."
            )
    names = [x.name if isinstance(x, Statistic) else naming.function_name(x, "statistic") for x in values]
    found = []
    for name, value in zip(naming.numbered(names), values, strict=True):
        if not name.isidentifier() or name in _TAKEN:
            cause = "is taken by a built-in column" if name in _TAKEN else "is no Python name"
            raise InputError(f"the statistic's name {name!r} {cause}. Rename it, such as to my_statistic.")
        function = value.value if isinstance(value, Statistic) else value
        traced = own_functions.traced(f"the statistic {name}", function, m, computed)
        event = traced.output.dtype == bool
        statistic = value if isinstance(value, Statistic) else (Rate if event else Mean)(name, value)
        if isinstance(statistic, Rate) and not event:
            raise InputError(f"the rate {name} returns a number. Return True or False, or make it a Mean.")
        found.append(
            replace(
                restore(record(statistic) | {"name": name, "fingerprint": traced.fingerprint}),
                value=statistic.value,
            )
        )
    return tuple(found)


def terms(statistic: Statistic, replicate: Replicate) -> Terms:
    """Its terms, and a count of the values that cannot be tallied."""
    value: Array = jnp.asarray(statistic.value(replicate))
    if isinstance(statistic, Rate):
        return {f"sum/{statistic.key}": value}
    low, high = statistic.limits if isinstance(statistic, Mean) else Mean.limits
    valid = jnp.isfinite(value) & (value >= low - ROUNDING) & (value <= high + ROUNDING)
    safe = replace(statistic, value=lambda _: jnp.where(valid, value.astype(float), 0.0))
    return safe.terms(replicate, False) | {f"count/invalid {statistic.key}": ~valid}


def fit_terms(fit: Fit) -> Terms:
    """A count of an own estimator's scores that are no numbers.

    A loss that jumps would take them for right.
    """
    return {"count/invalid fit": ~jnp.isfinite(fit.empirical_objective)}


def refuse_invalid(statistics: Sequence[Statistic], sampled: Sequence[str], tally: Tally, n: int) -> None:
    """`sampled` labels the bounds that read the sample."""
    faults = {"fit": "the estimator gives NaN or infinite scores, perhaps at a missed point,"}
    faults |= {x.key: f"the statistic {x.name} is NaN, infinite or outside its limits" for x in statistics}
    faults |= {f"bound {i}": f"the bound {x} is NaN, infinite or negative" for i, x in enumerate(sampled)}
    for key, count in tally.items():
        if key.startswith("count/invalid ") and count.any():
            fault = faults[key.removeprefix("count/invalid ").partition(" @")[0]]
            raise InputError(f"{fault} on some samples of size {n}. Guard it with jax.numpy.where.")


def record(statistic: Statistic) -> Record:
    limits = statistic.limits if isinstance(statistic, Mean) else Mean.limits
    if not limits[0] < limits[1]:
        raise InputError(f"the statistic {statistic.name} has limits={limits}. Give the lower one first.")
    return {
        "name": statistic.name,
        "kind": next(name for name, kind in KINDS.items() if type(statistic) is kind),
        "label": statistic.label,
        "limits": [float(x) if math.isfinite(x) else None for x in limits],
        "fingerprint": statistic.fingerprint,
    }


def tallied(statistics: Sequence[Statistic]) -> list[Record]:
    """What their tallies depend on."""
    return sorted((record(x) | {"label": ""} for x in statistics), key=lambda x: x["name"])


def restore(stored: Record) -> Statistic:
    name, kind = stored["name"], KINDS[stored["kind"]]

    def absent(replicate: object) -> NoReturn:
        raise InputError(f"the statistic {name} is a user's own, which a run folder cannot hold. Give it.")

    found = kind(
        name, absent, label=stored["label"], stored_as=f"own {name}", fingerprint=stored["fingerprint"]
    )
    if isinstance(found, Mean):
        low, high = (end if x is None else x for x, end in zip(stored["limits"], Mean.limits, strict=True))
        return replace(found, limits=(low, high))
    return found
