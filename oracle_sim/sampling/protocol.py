"""What a sampler and a method offer."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import equinox as eqx
from jax import Array
from jaxtyping import Float, Int

from oracle_sim.checks import Floats
from oracle_sim.naming import Named
from oracle_sim.problem import Problem
from oracle_sim.statistics.intervals import Intervals


class Draws(NamedTuple):
    counts: Int[Array, "m 2 B"]
    weight: Float[Array, " B"] | None  # a probability or likelihood ratio; None for plain Monte Carlo
    log_weight: Float[Array, " B"] | None = None  # where the weight may underflow


class Sampler(eqx.Module):
    """Maps replicate indices to samples, each index on its own. It is prepared on the host."""

    @abstractmethod
    def draw(self, index: Int[Array, " B"]) -> Draws: ...


class Target(NamedTuple):
    """What a method may tune its sampler to."""

    S: float
    epsilons: Floats  # ascending, and each under the largest deviation
    # From weights (B, m, 2) to the ball's loss vectors that maximize them.
    extreme: Callable[[Floats], Floats]
    like_n: int  # the sample size whose compiled program it should share


class Method(Named, ABC):
    """A way to average over samples: its sampler, its weights and its intervals."""

    intervals: ClassVar[type[Intervals]]
    seconds_per_point: ClassVar[float]  # to draw one sample, on one CPU core
    bytes: ClassVar[int] = 0  # that drawing one sample takes, besides its counts
    replicates: ClassVar[int] = 10_000  # by default
    powers: ClassVar[int] = 1  # of the weights, that its intervals need summed
    random: ClassVar[bool] = True  # whether it has a seed, and a sampling error
    extremes: ClassVar[str] = "largest seen"  # what a maximum over its replicates is
    per_ball: ClassVar[bool] = False  # whether its draws depend on the radius S, and on the epsilons

    @abstractmethod
    def sampler(self, problem: Problem, n: int, seed: int, target: Target) -> Sampler: ...

    @abstractmethod
    def describe(self, replicates: str, seed: int) -> str:
        """For captions."""

    def outcomes(self, problem: Problem, n: int) -> int | None:
        """How many replicates it needs, if that is not for the user to say. Refuses what it cannot do."""
        return None

    def preparing(self, problem: Problem, thresholds: int) -> float:
        """Roughly the seconds that it takes to tune one sampler."""
        return 0.0

    def band(self, replicates: int, alpha: float) -> float | None:
        """The half-width of a confidence band around a distribution function, if it has one."""
        return None

    def unresolved(self, count: int) -> list[str]:
        """A note on this many failure probabilities that have only an upper limit."""
        return []

    def __str__(self) -> str:
        return self.name
