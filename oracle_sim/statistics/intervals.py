"""Estimates and their intervals from a tally, for each way of sampling."""

import math
from abc import ABC, abstractmethod
from bisect import bisect_left
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import betaincc, betainccinv, betaincinv, ndtri

from oracle_sim.checks import Floats, Mask
from oracle_sim.statistics.tally import Tally, replicates

# An importance-sampling estimate is reported once its event's effective sample size reaches this.
MIN_EFFECTIVE = 100


class Estimate(NamedTuple):
    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclass(frozen=True)
class Estimator(ABC):
    """Intervals miss with probability `alpha`. `sums` are a tally's, with the powers on the first axis."""

    tally: Tally
    alpha: float

    @property
    def count(self) -> int:
        return replicates(self.tally)

    @property
    def z(self) -> float:
        return float(-ndtri(self.alpha / 2))

    @abstractmethod
    def mcse(self, name: str) -> Floats:
        """The standard error of a mean."""

    def half_width(self, name: str, span: float) -> Floats:
        """Of an interval for a mean of values that lie in a range of length `span`."""
        return self.z * self.mcse(name)

    @abstractmethod
    def rate(self, sums: Floats) -> Estimate: ...

    @abstractmethod
    def effective(self, sums: Floats) -> Floats:
        """How many plain draws of the event the estimate is worth."""

    @abstractmethod
    def resolved(self, sums: Floats) -> Mask:
        """Whether the estimate says more than an upper limit."""

    def quantile_bins(self, tails: Floats, delta: float) -> Estimate:
        """The bin of the 1 - delta quantile, and of its interval's ends, from the sums above each bin."""
        value, low, high = self.rate(tails)
        return Estimate(*(_first(x <= delta * (1 + 1e-12)) for x in (value, low, high)))


def _first(mask: Mask) -> np.ndarray:
    return np.where(mask.any(axis=-1), mask.argmax(axis=-1), mask.shape[-1] - 1)


class MonteCarlo(Estimator):
    def mcse(self, name: str) -> Floats:
        return np.sqrt(self.tally[f"spread/{name}"][0] / (self.count * (self.count - 1) or np.nan))

    def half_width(self, name: str, span: float) -> Floats:
        """The empirical Bernstein bound (Maurer and Pontil 2009), which holds at every sample size."""
        log_odds = math.log(4 / self.alpha)
        return math.sqrt(2 * log_odds) * self.mcse(name) + 7 * span * log_odds / (3 * max(self.count - 1, 1))

    def rate(self, sums: Floats) -> Estimate:
        """Clopper and Pearson's interval."""
        hits, misses = sums[0], self.count - sums[0]
        low = np.where(hits > 0, betaincinv(np.maximum(hits, 1), misses + 1, self.alpha / 2), 0.0)
        high = np.where(misses > 0, betainccinv(hits + 1, np.maximum(misses, 1), self.alpha / 2), 1.0)
        return Estimate(hits / self.count, low, high)

    def effective(self, sums: Floats) -> Floats:
        return sums[0]

    def resolved(self, sums: Floats) -> Mask:
        return sums[0] > 0

    def quantile_bins(self, tails: Floats, delta: float) -> Estimate:
        """Between two order statistics, whose ranks are binomial quantiles."""
        few, many = (
            bisect_left(range(self.count), level, key=lambda k: betaincc(k + 1, self.count - k, delta))
            for level in (self.alpha / 2, 1 - self.alpha / 2)
        )
        limits = (self.count * delta * (1 + 1e-12), many, few - 1)
        return Estimate(*(_first(tails[0] <= limit) for limit in limits))


@dataclass(frozen=True)
class Enumeration(Estimator):
    """No sampling error. Outcomes that a partial run has not reached widen the intervals by their mass."""

    complete: bool

    def mcse(self, name: str) -> Floats:
        return np.full(self.tally[f"mean/{name}"].shape[1:], 0.0 if self.complete else np.nan)

    def rate(self, sums: Floats) -> Estimate:
        seen = max(self.tally["sum/weight"][0], 1e-300)
        value = np.minimum(sums[0] / seen, 1)
        return (
            Estimate(value, value, value)
            if self.complete
            else Estimate(value, sums[0], sums[0] + max(1 - seen, 0))
        )

    def effective(self, sums: Floats) -> Floats:
        return np.full(sums.shape[1:], np.nan)

    def resolved(self, sums: Floats) -> Mask:
        return np.full(sums.shape[1:], self.complete)


class Importance(Estimator):
    """Rates are plain averages of weighted indicators, so unbiased. Means are self-normalized."""

    def mcse(self, name: str) -> Floats:
        (mean, centre), (weight, squares) = self.tally[f"mean/{name}"], self.tally["sum/weight"]
        return np.sqrt(self.tally[f"spread/{name}"][1] + squares * (centre - mean) ** 2) / weight

    def rate(self, sums: Floats) -> Estimate:
        value = sums[0] / self.count
        half = self.z * np.sqrt(np.maximum(sums[1] / self.count - value**2, 0) / max(self.count - 1, 1))
        # With too few draws for a normal interval, what is left is that no weight exceeds 10.
        ceiling = 10 * betainccinv(MIN_EFFECTIVE + 1, max(self.count - MIN_EFFECTIVE, 1), self.alpha / 2)
        resolved = self.resolved(sums)
        low, high = np.where(resolved, value - half, 0), np.where(resolved, value + half, value + ceiling)
        return Estimate(*np.clip([value, low, high], 0, 1))

    def effective(self, sums: Floats) -> Floats:
        return np.divide(sums[0] ** 2, sums[1], out=np.zeros(sums.shape[1:]), where=sums[1] > 0)

    def resolved(self, sums: Floats) -> Mask:
        return self.effective(sums) >= MIN_EFFECTIVE
