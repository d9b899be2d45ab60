"""Plain Monte Carlo, whose intervals hold at every number of replicates."""

import math
from bisect import bisect_left

import numpy as np
from scipy.special import betaincc, betainccinv, betaincinv, stdtrit

from oracle_sim.checks import Floats, Mask
from oracle_sim.problem import Problem
from oracle_sim.sampling.multinomial import multinomial
from oracle_sim.sampling.protocol import Method, Sampler, Target
from oracle_sim.statistics.intervals import Estimate, Intervals, first


class Independent(Intervals):
    def mcse(self, key: str) -> Floats:
        return np.sqrt(self.tally[f"spread/{key}"][0] / (self.count * (self.count - 1) or np.nan))

    def half_width(self, key: str, span: float) -> Floats:
        """The empirical Bernstein bound (Maurer and Pontil 2009), or with no range Student's interval."""
        mcse, log_odds = np.nan_to_num(self.mcse(key), nan=np.inf), math.log(4 / self.alpha)
        if math.isinf(span):
            return np.where(self.varied(key), -stdtrit(max(self.count - 1, 1), self.alpha / 2) * mcse, np.inf)
        return math.sqrt(2 * log_odds) * mcse + 7 * span * log_odds / (3 * max(self.count - 1, 1))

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

    def reaches(self, delta: float) -> bool:
        return self.count * delta >= 1

    def quantile_bins(self, tails: Floats, delta: float) -> Estimate:
        """Between two order statistics, whose ranks are binomial quantiles."""
        few, many = (
            bisect_left(range(self.count), level, key=lambda k: betaincc(k + 1, self.count - k, delta))
            for level in (self.alpha / 2, 1 - self.alpha / 2)
        )
        limits = (self.count * delta * (1 + 1e-12), many, few - 1)
        return Estimate(*(first(tails[0] <= limit) for limit in limits))


class MonteCarlo(Method):
    intervals, seconds_per_point = Independent, 7e-9

    def sampler(self, problem: Problem, n: int, seed: int, target: Target) -> Sampler:
        return multinomial(problem.distribution.probabilities, n, seed, target.like_n)

    def describe(self, replicates: str, seed: int) -> str:
        return f"{replicates} Monte Carlo replicates per cell, seed {seed}"

    def band(self, replicates: int, alpha: float) -> float:
        """Dvoretzky, Kiefer and Wolfowitz's."""
        return math.sqrt(math.log(2 / alpha) / (2 * replicates))
