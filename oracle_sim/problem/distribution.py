"""A distribution on finitely many points, with a label of -1 or +1."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oracle_sim import checks
from oracle_sim.checks import MAX_POINTS, Floats
from oracle_sim.errors import InputError
from oracle_sim.readers.tables import Layout, read_table


def per_pair(name: str, values: ArrayLike, m: int | None = None) -> Floats:
    """A number for each pair (x, y): shape (m, 2), columns y = -1 and y = +1, nothing negative."""
    table = checks.array(name, values)
    if table.ndim != 2 or table.shape[1] != 2 or not len(table) or m not in (None, len(table)):
        raise InputError(
            f"{name} has shape {table.shape}, not ({m or 'm'}, 2). "
            "Give a row per point, with columns y = -1 and y = +1."
        )
    if (table < 0).any():
        where = np.argwhere(table < 0)[0]
        raise InputError(f"{name}{where.tolist()} is negative ({table[tuple(where)]:g}). Give 0 or more.")
    return table


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Distribution:
    """`points` (m, d) with the `probabilities` (m, 2) of the labels -1 and +1 at each.

    `name` and `source` go into captions; `rows` and `features` say what was read from a table, if one was.
    """

    points: Floats
    probabilities: Floats
    name: str
    source: str
    rows: int | None
    features: list[str]

    def __init__(
        self,
        points: ArrayLike,
        probabilities: ArrayLike,
        name: str = "custom",
        source: str = "",
        rows: int | None = None,
        features: Sequence[str] = (),
    ) -> None:
        support = checks.array("points", points)
        if support.ndim > 2 or not support.size:
            raise InputError(f"points has shape {support.shape}. Give m numbers, or m rows of coordinates.")
        support = support.reshape(len(support), -1)
        checks.whole("the number of points", len(support), 1, MAX_POINTS)
        distinct, repeats = np.unique(support, axis=0, return_counts=True)
        if repeats.max() > 1:
            raise InputError(
                f"the point {distinct[repeats.argmax()].tolist()} is repeated. "
                "List each point once, with its probabilities added up."
            )
        mass = per_pair("probabilities", probabilities, len(support))
        total = math.fsum(mass.ravel())
        if abs(total - 1) > 1e-9:
            raise InputError(
                f"probabilities sum to {total:.12g}, not 1. For raw frequencies, use "
                "Distribution.from_counts (on the command line, distribution=counts)."
            )
        if abs(total - 1) > 1e-15:  # never rescaled twice, so a stored distribution reloads bit for bit
            mass = checks.array("probabilities", mass / total)
        vars(self).update(
            points=support,
            probabilities=mass,
            name=str(name),
            source=source,
            rows=rows,
            features=list(features),
        )

    @classmethod
    def from_counts(
        cls, points: ArrayLike, counts: ArrayLike, name: str = "custom", source: str = ""
    ) -> "Distribution":
        """The distribution proportional to `counts` (m, 2)."""
        table = per_pair("counts", counts)
        if not table.any():
            raise InputError("counts are all 0. Give at least one positive count.")
        return cls(points, table / math.fsum(table.ravel()), name, source)

    @classmethod
    def from_table(cls, path: Any, **layout: Any) -> "Distribution":
        """The empirical distribution of a delimited text file; `tables.Layout` lists the keywords."""
        table = read_table(path, Layout(**layout))
        mass = table.counts / table.counts.sum()
        return cls(table.points, mass, table.name, rows=table.rows, features=table.features)

    @property
    def m(self) -> int:
        return len(self.points)

    @property
    def positive_share(self) -> float:
        return float(self.probabilities[:, 1].sum())

    def __repr__(self) -> str:
        rows = "" if self.rows is None else f"{self.rows:,} rows, "
        points = f"{self.m:,} point{'s' * (self.m > 1)}"
        return f"{self.name} ({rows}{points}, positive share {self.positive_share:.4g})"
