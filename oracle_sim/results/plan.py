"""Everything about a run that is known before it samples: its grid, oracles, epsilons and blocks."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from oracle_sim.checks import Floats
from oracle_sim.problem import Problem

FIRST_LOOK = 1024


def deviation_radius(lam: Any, R: Any) -> Any:
    """S = max(R, lam^-1/2): the ball that holds every comparator and the fitted score."""
    # The fit beats f = 0, whose objective is at most 1, so lam |f|^2 <= 1.
    return np.maximum(R, np.power(lam, -0.5))


def rounded(value: float) -> float:
    """Grid values match to rounding, so 0.30000000000000004 is 0.3."""
    return float(f"{value:.12g}")


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


class Cell(NamedTuple):
    lam: float
    R: float
    lam_schedule: str
    R_schedule: str


class Block(NamedTuple):
    number: int
    start: int
    stop: int


@dataclass(frozen=True, eq=False)
class Part:
    """C cells that share their draws: all of one n, or under `rare_event` those of one n and S."""

    n: int
    cells: list[Cell]
    oracle: Floats  # (C,)
    oracle_lower: Floats  # (C,)
    epsilon: Floats  # (C, bounds, deltas)
    outcomes: int | None  # under `exact`

    @cached_property
    def lam(self) -> Floats:
        return np.array([cell.lam for cell in self.cells])

    @cached_property
    def R(self) -> Floats:
        return np.array([cell.R for cell in self.cells])

    @cached_property
    def S(self) -> Floats:
        return deviation_radius(self.lam, self.R)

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
class Plan:
    """`identity` is what the numbers depend on; `replicates`, `precision` and `shards` may change."""

    problem: Problem
    identity: dict[str, Any]
    method: str
    seed: int
    solver: str
    solver_reason: str
    node_budget: int
    bounds: list[str]
    deltas: list[float]
    parts: list[Part]
    notes: list[str]
    first_block: int
    replicates: int
    precision: dict[str, float]
    confidence: float
    shards: int

    @property
    def fingerprint(self) -> str:
        return digest(self.identity)

    def total(self, part: Part) -> int:
        return part.outcomes or self.replicates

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

    def to_dict(self) -> dict[str, Any]:
        def plain(record: Any) -> dict[str, Any]:
            values = {field.name: getattr(record, field.name) for field in fields(record)}
            return {key: x.tolist() if isinstance(x, np.ndarray) else x for key, x in values.items()}

        return plain(self) | {
            "problem": self.problem.to_dict(),
            "parts": [plain(part) for part in self.parts],
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Plan":
        def part(n: int, cells: list[Any], outcomes: int | None, **arrays: Any) -> Part:
            oracle, lower, epsilon = (
                np.array(arrays[key], float) for key in ("oracle", "oracle_lower", "epsilon")
            )
            epsilon = epsilon.reshape(len(cells), len(stored["bounds"]), len(stored["deltas"]))
            return Part(n, [Cell(*cell) for cell in cells], oracle, lower, epsilon, outcomes)

        values = {field.name: stored[field.name] for field in fields(cls)}
        values.update(
            problem=Problem.from_dict(stored["problem"]), parts=[part(**p) for p in stored["parts"]]
        )
        return cls(**values)
