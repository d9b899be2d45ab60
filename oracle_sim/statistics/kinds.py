"""Statistics. Each states its value on one replicate, how that merges, its columns and its label."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from oracle_sim.statistics.intervals import Estimate
from oracle_sim.statistics.reading import Per, Reading
from oracle_sim.statistics.tally import Tally
from oracle_sim.theorem import Computed

# Of a theorem.Fit, Supremum, Replicate or Threshold, as the statistic is per lam, S or R, cell or threshold.
Value = Callable[[Any], Array]
# Keyed "merge/key", where merge is count, sum, log, mean, least or histogram: see `tally`.
Terms = dict[str, Array]
Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Statistic(ABC):
    name: str
    value: Value = field(compare=False, repr=False)
    _: KW_ONLY
    label: str = ""  # in figures and typeset tables; by default the name
    per: Per = "cell"
    stored_as: str = ""  # its key in a tally; by default the name
    fingerprint: str = ""  # of a user's own value
    needs: Computed = Computed.FIT | Computed.DEVIATION
    optional: bool = False  # whether a tally may lack it even so, as one of an earlier format does

    # Of its columns' names. The first column holds the estimate.
    endings: ClassVar[tuple[str, ...]] = ("",)

    @property
    def key(self) -> str:
        return self.stored_as or self.name

    @property
    def column(self) -> str:
        return self.name + self.endings[0]

    @property
    def title(self) -> str:
        return self.label or self.name.replace("_", " ")

    def is_in(self, tally: Tally) -> bool:
        return not self.optional or any(key.partition("/")[2] == self.key for key in tally)

    @abstractmethod
    def terms(self, record: object, brackets: bool) -> Terms:
        """What one replicate adds to the tally. Without `brackets`, every optimum is exact."""

    @abstractmethod
    def columns(self, reading: Reading) -> Columns: ...


@dataclass(frozen=True, kw_only=True)
class Mean(Statistic):
    """NAME_mean, _mcse, _low and _high. With `limits` on its values, the interval holds at every size."""

    limits: tuple[float, float] = (-math.inf, math.inf)
    gaps: tuple[int, int] = (3, 3)  # how many open brackets can lie between it and the truth, below and above
    needs_exact_fit: bool = False  # for the limits to hold
    endings = ("_mean", "_mcse", "_low", "_high")

    def terms(self, record: object, brackets: bool) -> Terms:
        return {f"mean/{self.key}": self.value(record)}

    def columns(self, reading: Reading) -> Columns:
        intervals, rows = reading.intervals, reading.rows[self.per]
        least, most = self.limits if reading.exact_fit or not self.needs_exact_fit else Mean.limits
        mean = reading.tally[f"mean/{self.key}"][0][rows]
        half = intervals.half_width(self.key, most - least)[rows]
        below, above = Mean.gaps if intervals.sequential else self.gaps
        low, high = mean - (half + below * reading.gap), mean + (half + above * reading.gap)
        if not intervals.sequential:  # stopping at a precision looks at the whole half-width
            low, high = np.minimum(np.maximum(low, least), mean), np.maximum(np.minimum(high, most), mean)
        estimate = {self.column: mean, f"{self.name}_mcse": intervals.mcse(self.key)[rows]}
        return estimate | Estimate(mean, low, high).columns(self.column, self.name)


@dataclass(frozen=True, kw_only=True)
class Rate(Statistic):
    """NAME_rate, _low and _high.

    Under brackets the interval runs from the `sure` events to the `possible`.
    """

    sure: Value | None = field(default=None, compare=False)
    possible: Value | None = field(default=None, compare=False)
    common: bool = True  # whether it may be nearly certain
    endings = ("_rate", "_low", "_high")

    def terms(self, record: object, brackets: bool) -> Terms:
        values = {"": self.value} | ({"sure_": self.sure, "possible_": self.possible} if brackets else {})
        return {f"sum/{prefix}{self.key}": value(record) for prefix, value in values.items() if value}

    def estimate(self, reading: Reading) -> Estimate:
        rate = reading.intervals.common_rate if self.common else reading.intervals.rate
        own = f"sum/{self.key}"
        sure, possible = (reading.either(f"sum/{prefix}{self.key}", own) for prefix in ("sure_", "possible_"))
        return reading.at(
            self.per, Estimate(rate(reading.tally[own]).value, rate(sure).low, rate(possible).high)
        )

    def columns(self, reading: Reading) -> Columns:
        return self.estimate(reading).columns(self.column, self.name)


@dataclass(frozen=True, kw_only=True)
class Least(Statistic):
    """NAME_min, the least value seen, and NAME_min_replicate, the first replicate to reach it."""

    located: bool = True
    endings = ("_min", "_min_replicate")
    sign: ClassVar[int] = 1

    def terms(self, record: object, brackets: bool) -> Terms:
        return {f"least/{self.key}": self.sign * jnp.asarray(self.value(record), float)}

    def columns(self, reading: Reading) -> Columns:
        least, where = (reading.tally[f"{x}/{self.key}"][reading.rows[self.per]] for x in ("least", "where"))
        columns = {self.column: np.where(np.isfinite(least), self.sign * least + 0.0, np.nan)}
        if self.located:
            columns[f"{self.column}_replicate"] = np.where(np.isfinite(least), where, -1).astype(int)
        return columns


class Largest(Least):
    """NAME_max and NAME_max_replicate."""

    endings, sign = ("_max", "_max_replicate"), -1


@dataclass(frozen=True, kw_only=True)
class Count(Statistic):
    """NAME, a number of replicates, whatever their weights."""

    of_brackets: bool = False  # if so, it is 0 wherever the optima are exact

    def terms(self, record: object, brackets: bool) -> Terms:
        return {f"count/{self.key}": self.value(record)} if brackets or not self.of_brackets else {}

    def columns(self, reading: Reading) -> Columns:
        key, rows = f"count/{self.key}", reading.rows[self.per]
        found = reading.optional(key) if self.of_brackets else reading.tally[key]
        return {
            self.name: np.zeros(np.broadcast(*rows).shape, int) if found is None else found[rows].astype(int)
        }
