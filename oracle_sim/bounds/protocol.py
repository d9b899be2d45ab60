"""What every bound states."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal

from oracle_sim import naming
from oracle_sim.naming import Record
from oracle_sim.problem import Problem

Guarantee = Literal["finite_sample", "asymptotic", "none"]


@dataclass(frozen=True)
class Ball:
    """The class that the deviation ranges over."""

    problem: Problem
    S: float
    count_patterns: Callable[[float], float]

    @property
    def log_patterns(self) -> float:
        """Of its loss vectors, or of the corners of their hull."""
        return self.count_patterns(self.S)


class Bound(ABC):
    """An epsilon that is meant to have P(deviation <= epsilon) >= 1 - delta, for a loss in [0, 1]."""

    guarantee: ClassVar[Guarantee] = "none"
    source: ClassVar[str] = ""
    # Whether it reads n at all. If not, no sample size is needed to reach it.
    reads_n: ClassVar[bool] = True

    def __init_subclass__(cls) -> None:
        cls.guarantee, cls.source = vars(cls).get("guarantee", "none"), vars(cls).get("source", "")

    @property
    def label(self) -> str:
        return type(self).__name__.lower()

    @property
    def parameters(self) -> Record:
        return naming.parameters(self)

    def objection(self, problem: Problem) -> str | None:
        """The assumption that the problem fails, if any."""
        return None

    @abstractmethod
    def epsilon(self, n: int, delta: float, ball: Ball) -> float: ...

    def along_n(
        self, problem: Problem, delta: float, n: int, epsilon: float
    ) -> Callable[[int], float] | None:
        """Its formula at every sample size, on a ball where it is `epsilon` at `n`, if that is known."""
        return None
