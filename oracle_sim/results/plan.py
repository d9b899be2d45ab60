"""Everything about a run that is known before it samples: its cells, oracles, epsilons and blocks."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from oracle_sim.bounds import Bound
from oracle_sim.checks import ROUNDING, Floats
from oracle_sim.estimators import Estimator
from oracle_sim.naming import Record, digest, rounded
from oracle_sim.problem import Problem
from oracle_sim.sampling.protocol import Method
from oracle_sim.solvers.selection import Choice
from oracle_sim.statistics import own
from oracle_sim.statistics.kinds import Statistic
from oracle_sim.theorem import Computed, computed, deviation_radius

FIRST_LOOK = 1024
CONSTANT = "constant"  # the label of a value that follows no schedule
NO_ESTIMATOR = "none"
# The keys of an identity in which a run folder can grow. The others name its study.
GROWING = ("n", "lam", "R", "delta", "bounds", "statistics", "estimator")


def study_of(identity: Record) -> Record:
    return {key: x for key, x in identity.items() if key not in GROWING}


class Cell(NamedTuple):
    """A point of the grid, at some n."""

    lam: float
    R: float
    lam_schedule: str = CONSTANT
    R_schedule: str = CONSTANT

    @property
    def S(self) -> float:
        return float(deviation_radius(self.lam, self.R))

    @property
    def place(self) -> tuple[float, float]:
        return rounded(self.lam), rounded(self.R)


class Block(NamedTuple):
    number: int
    start: int
    stop: int


class Address(NamedTuple):
    """Where a part's tallies are stored. Equal addresses mean equal tallies, in whichever folder."""

    archive: str
    number: int


@dataclass(frozen=True, eq=False)
class Part:
    """What one pass over the samples tallies: C cells that share their draws, with T thresholds each."""

    address: Address
    n: int
    lam: Float[np.ndarray, " C"]
    R: Float[np.ndarray, " C"]
    oracle: Float[np.ndarray, " C"]
    oracle_lower: Float[np.ndarray, " C"]
    epsilon: Float[np.ndarray, "C T"]  # Those that read the sample follow these in its tallies.
    epsilon_mcse: Float[np.ndarray, "C T"]
    largest: Float[np.ndarray, " C"]  # no sample has a larger deviation
    outcomes: int | None  # where the method fixes the number of replicates
    caveat: str = ""  # why its numbers may be wrong. Such a part is read, and never extended.
    aimed: bool = False  # whether its draws are tuned to its epsilons
    tie_rule: int = 0  # the solver's, when it was tallied

    @property
    def aims(self) -> Floats:
        return np.unique(self.epsilon[self.aimed & (self.epsilon + ROUNDING < self.largest[:, None])])

    @cached_property
    def S(self) -> Floats:
        return deviation_radius(self.lam, self.R)

    @cached_property
    def places(self) -> dict[tuple[float, float], int]:
        return {Cell(lam, R).place: row for row, (lam, R) in enumerate(zip(self.lam, self.R, strict=True))}

    @cached_property
    def lams(self) -> Floats:
        return np.unique(self.lam)

    @cached_property
    def radii(self) -> Floats:
        return np.union1d(self.S, self.R)

    @cached_property
    def indices(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each cell's place in `lams`, and that of its S and its R in `radii`."""
        return (
            self.lams.searchsorted(self.lam),
            self.radii.searchsorted(self.S),
            self.radii.searchsorted(self.R),
        )


@dataclass(frozen=True, eq=False)
class Selection:
    """The cells that a plan reads from a part, which an earlier plan may have tallied."""

    part: Part
    cells: list[Cell]
    rows: Int[np.ndarray, " cells"]
    thresholds: Int[np.ndarray, "cells bounds deltas"]
    estimators: frozenset[str] = frozenset()  # in a joined plan, those that it serves

    @property
    def epsilon(self) -> Float[np.ndarray, "cells bounds deltas"]:
        """NaN where it reads the sample."""
        return self.read(self.part.epsilon)

    def read(self, by_threshold: Floats) -> Float[np.ndarray, "cells bounds deltas"]:
        padded = np.pad(by_threshold, [(0, 0), (0, 1)], constant_values=np.nan)
        return padded[self.rows[:, None, None], np.minimum(self.thresholds, by_threshold.shape[1])]

    @property
    def keys(self) -> list[tuple[object, ...]]:
        """What makes each cell a row of its own in the tables."""
        return [(self.part.n, *cell.place, cell.lam_schedule, cell.R_schedule) for cell in self.cells]

    def keeping(self, kept: list[int]) -> "Selection":
        return Selection(self.part, [self.cells[i] for i in kept], self.rows[kept], self.thresholds[kept])


class Fitting(NamedTuple):
    """What identifies an estimator."""

    label: str
    exact: bool
    parameters: Record
    fingerprint: str  # of a user's own
    candidates: list[float]  # the values of lam that it chooses among


class Code(NamedTuple):
    """What is needed to draw a replicate again. A run folder holds it only where it is built in."""

    choice: Choice
    estimators: dict[str, Estimator]


@dataclass(frozen=True, eq=False)
class Plan:
    """What one command asks for. `identity` is what its numbers depend on."""

    problem: Problem
    identity: Record
    method: Method
    seed: int
    solver: str
    solver_reason: str
    node_budget: int
    first_block: int
    estimators: list[Fitting]
    bounds: dict[str, Bound]
    deltas: list[float]
    statistics: tuple[Statistic, ...]  # the user's own
    selections: list[Selection]
    notes: list[str]
    replicates: int
    precision: dict[str, float]
    confidence: float
    shards: int
    code: Code | None = None

    @property
    def fingerprint(self) -> str:
        return digest(self.identity)

    @property
    def effort(self) -> float:
        return self.identity.get("effort", 1.0)

    @property
    def computed(self) -> Computed:
        return computed([x.exact for x in self.estimators], self.identity.get("supremum", True))

    @property
    def tallied(self) -> object:
        """Besides cells and thresholds, what a plan must share with another to read its parts."""
        named = zip(self.identity["bounds"], self.bounds.values(), strict=True)
        sampled = [(name, self.deltas) for name, bound in named if bound.reads_sample]
        return own.tallied(self.statistics), self.estimators, sampled

    def total(self, part: Part) -> int:
        return part.outcomes or self.replicates

    @property
    def work(self) -> int:
        """About how many replicates one shard has, at most."""
        return sum(self.total(x.part) for x in self.selections) // self.shards

    def looks(self, part: Part) -> list[int]:
        """The replicate counts at which a run may stop. They are block boundaries, or its end."""
        total = self.total(part)
        earlier = [
            FIRST_LOOK << j for j in range(total.bit_length()) if self.precision and FIRST_LOOK << j < total
        ]
        return [*earlier, total]

    def blocks(self, start: int, stop: int) -> Iterator[Block]:
        """The blocks from `start`, which begins one, with the last cut at `stop`.

        They grow about as the 3/4 power of the index: a short run has several, and a long one not millions.
        """
        number = first = 0
        while first < stop:
            doublings = (first // self.first_block).bit_length() - 1
            size = self.first_block << max(0, 3 * doublings // 4 - 2)
            if first >= start:
                yield Block(number, first, min(first + size, stop))
            number, first = number + 1, first + size
