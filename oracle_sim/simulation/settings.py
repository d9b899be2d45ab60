"""Every setting of a simulation, declared once.

Hydra's schema is made from this class. The signature of `simulate` and the table in docs/usage.md are tested
against it.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import SupportsFloat, TypeAlias, TypeVar

from oracle_sim import checks, estimators
from oracle_sim.bounds import Bound
from oracle_sim.errors import InputError
from oracle_sim.solvers import Solver
from oracle_sim.statistics.kinds import Statistic, Value

MAX_N, MAX_REPLICATES = 10**9, 10**13

_T = TypeVar("_T")
Several: TypeAlias = Iterable[_T] | _T
Sizes = Several[SupportsFloat]
Axis = Several[SupportsFloat | str | Callable[[int], float]]
Bounds = Several[Bound | type[Bound] | str | SupportsFloat | Callable[..., float]] | None
Statistics = Several[Statistic | Value] | None
Estimators = Several[estimators.Estimator | str | Callable[..., object]]
Precision = float | Mapping[str, float] | None


@dataclass(frozen=True)
class Settings:
    """As the user gave them. `request.check` checks them."""

    n: Sizes
    lam: Axis
    R: Axis
    delta: Sizes = 0.05
    bounds: Bounds = None
    statistics: Statistics = None
    estimator: Estimators = estimators.DEFAULT
    method: str = "monte_carlo"
    replicates: int | None = None
    precision: Precision = None
    confidence: float = 0.95
    seed: int = 0
    solver: str | type[Solver] = "auto"
    node_budget: int = 200_000
    effort: float = 1.0
    out: str | Path | None = None
    figures: bool = True
    device: str = "auto"
    tuning: str = "auto"
    batch_size: int | None = None
    shard: int = 0
    shards: int = 1


def sample_size(value: object) -> int:
    return checks.whole("n", value, 1, MAX_N)


def seed(value: object) -> int:
    return checks.whole("seed", value, 0, 2**64 - 1)


def node_budget(value: object) -> int:
    return checks.whole("node_budget", value, 1, 10**12)


def effort(value: object) -> float:
    return checks.within("effort", value, 0.1, 100)


def penalty(value: object) -> float:
    return checks.positive("lam", value)


def radius(value: object) -> float:
    if checks.number("R", value) < 0:
        raise InputError(f"R={value} is negative. Give a radius of 0 or more.")
    return checks.positive("R", value) if value else 0.0
