"""Importance sampling, for failure probabilities that plain draws would never see."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import betainccinv

from oracle_sim.checks import Floats, Mask
from oracle_sim.errors import InputError
from oracle_sim.problem import Problem
from oracle_sim.sampling import aiming, proposal
from oracle_sim.sampling.protocol import Method, Sampler, Target
from oracle_sim.statistics.intervals import Estimate, Intervals, logarithm, relative

MAX_POINTS = 1000
# An estimate is reported once its event's effective sample size reaches this.
MIN_EFFECTIVE = 100
_MOST_WEIGHT = 1 / proposal.PLAIN  # that share of the mixture is P itself


class Weighted(Intervals):
    """Rates are plain averages of weighted indicators, so unbiased. Means are self-normalized."""

    def mcse(self, key: str) -> Floats:
        (mean, centre), (weight, squares) = self.tally[f"mean/{key}"], self.tally["sum/weight"]
        spread = np.sqrt(self.tally[f"spread/{key}"][1] + squares * (centre - mean) ** 2) / weight
        # If one draw has nearly all the weight, there is no spread to estimate an error from.
        return spread if weight**2 >= 2 * squares else np.full_like(spread, np.nan)

    def half_width(self, key: str, span: float) -> Floats:
        """The normal interval, and room for what these draws may all have missed."""
        normal = np.nan_to_num(self.z * self.mcse(key), nan=np.inf)
        missed = span * _MOST_WEIGHT * math.log(2 / self.alpha) / self.count
        return np.where(self.varied(key) & (self.sequential or math.isinf(span)), normal, normal + missed)

    def rate(self, sums: Floats) -> Estimate:
        value = sums[0] / self.count
        half = self.z * np.sqrt(np.maximum(sums[1] / self.count - value**2, 0) / max(self.count - 1, 1))
        # With too few draws for a normal interval, what is left is that the weights are bounded.
        few = betainccinv(MIN_EFFECTIVE + 1, max(self.count - MIN_EFFECTIVE, 1), self.alpha / 2)
        resolved = self.resolved(sums)
        low, high = np.where(resolved, value - half, 0), value + np.where(resolved, half, _MOST_WEIGHT * few)
        return Estimate(*np.clip([value, low, high], 0, 1))

    def common_rate(self, sums: Floats) -> Estimate:
        """Near 1, the weights' noise belongs on the complement."""
        own, others = self.rate(sums), self.rate(np.maximum(self.tally["sum/weight"][:, None] - sums, 0))
        return Estimate(*np.where(others.value < own.value, others.complement(), own))

    def log_rate(self, logs: Floats) -> Estimate:
        """Where there is an interval to speak of, it does not depend on the weights' unit."""
        unit = np.where(self.resolved(relative(logs)), logs[0] - math.log(self.count / 4), 0.0).clip(max=0)
        sums = np.exp([logs[0] - unit, logs[1] - 2 * unit])
        return Estimate(*(x + unit for x in logarithm(self.rate(sums))))

    def reported(self, logs: Estimate, resolved: Mask, limit: Callable[[], Floats]) -> Estimate:
        """An event too rare to resolve is still no likelier than any larger event that was resolved."""
        high = np.where(resolved, logs.high, np.minimum(logs.high, logarithm(limit())))
        return Estimate(np.where(resolved, logs.value, np.nan), logs.low, high)

    def effective(self, sums: Floats) -> Floats:
        return np.divide(sums[0] ** 2, sums[1], out=np.zeros(sums.shape[1:]), where=sums[1] > 0)

    def resolved(self, sums: Floats) -> Mask:
        return self.effective(sums) >= MIN_EFFECTIVE


class RareEvent(Method):
    intervals, seconds_per_point, powers, per_ball = Weighted, 2e-6, 2, True
    replicates = 20_000  # each of its epsilons takes a share of them
    extremes = "largest of the tilted samples"
    bytes = 2**14  # a likelihood ratio under each of up to about 2,000 tilts

    def sampler(self, problem: Problem, n: int, seed: int, target: Target) -> Sampler:
        return aiming.mixture(problem, n, seed, target)

    def preparing(self, problem: Problem, thresholds: int) -> float:
        return 0.1 + 2e-3 * problem.m + (0.02 + 1e-3 * problem.m) * min(thresholds, 32)

    def describe(self, replicates: str, seed: int) -> str:
        return f"{replicates} importance-sampled replicates per cell, seed {seed}"

    def outcomes(self, problem: Problem, n: int) -> None:
        if problem.m > MAX_POINTS:
            raise InputError(
                f"method={self} takes at most {MAX_POINTS:,} points, not {problem.m:,}. Use monte_carlo."
            )

    def unresolved(self, count: int) -> list[str]:
        return [f"{count} failure probabilities are unresolved; failure_high limits them."]
