"""A-priori values of epsilon with P(deviation <= epsilon) >= 1 - delta, for a loss in [0, 1].

"Mohri" is Mohri, Rostamizadeh and Talwalkar, Foundations of Machine Learning, 2nd edition. Its
one-sided bounds are applied twice, at delta / 2. With m points there are k = 2m cells.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from oracle_sim import checks
from oracle_sim.errors import InputError
from oracle_sim.problem import Problem
from oracle_sim.problem.losses import PiecewiseLinear, ZeroOne


class Ball(NamedTuple):
    """The class that the deviation ranges over."""

    problem: Problem
    S: float
    log_patterns: float  # of its loss vectors, or of the corners of their hull


class Bound(ABC):
    @property
    def label(self) -> str:
        return type(self).__name__.lower()

    def objection(self, problem: Problem) -> str | None:
        """The assumption that the problem fails, if any."""
        return None

    @abstractmethod
    def epsilon(self, n: int, delta: float, ball: Ball) -> float: ...


def _hoeffding(n: int, log_odds: float) -> float:
    return math.sqrt(log_odds / (2 * n))


@dataclass(frozen=True)
class Hoeffding(Bound):
    """sqrt(ln(2N / delta) / 2n), a union over the ball's N loss vectors. Mohri, Theorem 2.13."""

    def epsilon(self, n: int, delta: float, ball: Ball) -> float:
        return _hoeffding(n, ball.log_patterns + math.log(2) - math.log(delta))


@dataclass(frozen=True)
class Rademacher(Bound):
    """2 L S kappa / sqrt(n) + sqrt(ln(2 / delta) / 2n), for an L-Lipschitz loss. Mohri, Corollary 6.13."""

    def objection(self, problem: Problem) -> str | None:
        lipschitz = isinstance(problem.loss, PiecewiseLinear)
        return None if lipschitz else f"it needs a Lipschitz loss, and {problem.loss.name} loss jumps"

    def epsilon(self, n: int, delta: float, ball: Ball) -> float:
        assert isinstance(ball.problem.loss, PiecewiseLinear)
        complexity = ball.problem.loss.lipschitz * ball.S * ball.problem.kappa / math.sqrt(n)
        return 2 * complexity + _hoeffding(n, math.log(2) - math.log(delta))


@dataclass(frozen=True)
class Weissman(Bound):
    """sqrt(ln((2^k - 2) / delta) / 2n), on the total variation. Weissman et al. 2003, Theorem 2.1."""

    def epsilon(self, n: int, delta: float, ball: Ball) -> float:
        k = 2 * ball.problem.distribution.m
        return _hoeffding(n, k * math.log(2) + math.log1p(-(2.0 ** (1 - k))) - math.log(delta))


@dataclass(frozen=True)
class McDiarmid(Bound):
    """sqrt(k / n) / 2 + sqrt(ln(1 / delta) / 2n): the mean total variation, then bounded differences."""

    def epsilon(self, n: int, delta: float, ball: Ball) -> float:
        return math.sqrt(2 * ball.problem.distribution.m / n) / 2 + _hoeffding(n, -math.log(delta))


@dataclass(frozen=True)
class VC(Bound):
    """sqrt(8 ln(4 growth(2n) / delta) / n), with Sauer's sum at d = rank K, at most 2^m. Mohri, eq. 3.23."""

    def objection(self, problem: Problem) -> str | None:
        return None if isinstance(problem.loss, ZeroOne) else "it needs zero-one loss"

    def epsilon(self, n: int, delta: float, ball: Ball) -> float:
        i = np.arange(1.0, min(ball.problem.rank, 2 * n) + 1)
        sauer = logsumexp(np.append(0, np.cumsum(np.log((2 * n + 1 - i) / i))))
        log_growth = min(sauer, ball.problem.distribution.m * math.log(2))
        return math.sqrt(8 * (math.log(4) + log_growth - math.log(delta)) / n)


@dataclass(frozen=True, init=False)
class Fixed(Bound):
    """A given number."""

    value: float

    def __init__(self, epsilon: float) -> None:
        vars(self).update(value=checks.within("epsilon", epsilon, 0, 1e30))

    @property
    def label(self) -> str:
        return f"fixed({self.value:.12g})"

    def epsilon(self, n: int, delta: float, ball: Ball) -> float:
        return self.value


@dataclass(frozen=True)
class Custom(Bound):
    """The user's `function(n, delta, S, problem)`, labelled by `name` or else by its own name."""

    function: Callable[[int, float, float, Problem], float]
    name: str | None = None

    @property
    def label(self) -> str:
        return self.name or getattr(self.function, "__name__", "custom").strip("<>")

    def epsilon(self, n: int, delta: float, ball: Ball) -> float:
        call = f"{self.label}(n={n}, delta={delta:g}, S={ball.S:g}, problem)"
        try:
            value = self.function(n, delta, ball.S, ball.problem)
        except Exception as error:
            raise InputError(f"the bound {call} raised {error!r}. Make it return an epsilon.") from error
        return checks.within(call, np.asarray(value), 0, 1e30)


BUILT_IN: dict[str, Bound] = {
    bound.label: bound for bound in (Hoeffding(), Rademacher(), Weissman(), McDiarmid(), VC())
}


def as_bound(value: object) -> Bound:
    """A Bound from itself, its label, a number or a function."""
    if isinstance(value, type) and value in map(type, BUILT_IN.values()):
        value = value()
    if isinstance(value, Bound):
        return value
    if callable(value):
        return Custom(value)
    if not isinstance(value, str):
        return Fixed(checks.number("bound", value))
    if value.lower() in BUILT_IN:
        return BUILT_IN[value.lower()]
    try:
        return Fixed(float(value.removeprefix("fixed(").removesuffix(")")))
    except ValueError:
        raise InputError(
            f"the bound {value!r} is unknown. Choose {', '.join(BUILT_IN)}, a number of 0 or more, "
            "or a function (on the command line, file.py:function)."
        ) from None
