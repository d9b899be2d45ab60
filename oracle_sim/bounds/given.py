"""Bounds that the user gives as a number or a function."""

from collections.abc import Callable
from dataclasses import dataclass

from oracle_sim import checks, naming
from oracle_sim.bounds.protocol import Ball, Bound
from oracle_sim.problem import Problem


@dataclass(frozen=True, init=False)
class Fixed(Bound):
    """A given number."""

    value: float
    reads_n = False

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
        return self.name or naming.function_name(self.function, "custom")

    def epsilon(self, n: int, delta: float, ball: Ball) -> float:
        return self.function(n, delta, ball.S, ball.problem)
