"""A distribution on finitely many points, with a label of -1 or +1."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.spatial.distance import pdist, squareform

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


def _sum_tolerance(given: ArrayLike, mass: Floats) -> float:
    """How far from 1 rounding can take the sum, at the precision that the probabilities have."""
    dtype = np.asarray(given).dtype
    if dtype.itemsize == 2 and dtype.kind not in "iu":  # float16 and bfloat16
        return 2 * float(np.spacing(dtype.type(1)))
    # Judged by value, since float32 numbers often arrive in a list or cast to float64.
    single = mass.max() <= 2 and (mass.astype(np.float32) == mass).all()
    return 32 * float(np.finfo(np.float32).eps) if single else 1e-9


def _row_points(given: ArrayLike, m: int) -> tuple[int, ...]:
    indices = np.asarray(given)
    if indices.ndim != 1 or indices.dtype.kind not in "iu" or ((indices < -1) | (indices >= m)).any():
        raise InputError(f"row_points is {given!r:.60}. Give each row's point, from 0 to {m - 1}, or -1.")
    return tuple(indices.tolist())


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Distribution:
    """`points` (m, d) with the `probabilities` (m, 2) of the labels -1 and +1 at each.

    `name` and `source` go into captions. If a table was read, `rows` and `features` say what was taken from
    it, `notes` what the reader decided, and `row_points` the index in `points` of each of its data rows, in
    the table's order, or -1 for a row that was dropped.
    """

    points: Floats
    probabilities: Floats
    name: str
    source: str
    rows: int | None
    features: list[str]
    notes: list[str]
    row_points: tuple[int, ...] | None

    def __init__(
        self,
        points: ArrayLike,
        probabilities: ArrayLike,
        name: str = "custom",
        source: str = "",
        rows: int | None = None,
        features: Sequence[str] = (),
        notes: Sequence[str] = (),
        row_points: ArrayLike | None = None,
    ) -> None:
        support = checks.array("points", points)
        if support.ndim > 2 or not support.size:
            raise InputError(f"points has shape {support.shape}. Give m numbers, or m rows of coordinates.")
        support = support.reshape(len(support), -1)
        checks.whole("the number of points", len(support), 1, MAX_POINTS)
        distinct, repeats = np.unique(support, axis=0, return_counts=True)
        if repeats.max() > 1:
            raise InputError(
                f"the point {distinct[repeats.argmax()].tolist()!s:.100} is repeated. "
                "List each point once, with its probabilities added up."
            )
        mass = per_pair("probabilities", probabilities, len(support))
        total = math.fsum(mass.ravel())
        if abs(total - 1) > _sum_tolerance(probabilities, mass):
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
            notes=list(notes),
            row_points=None if row_points is None else _row_points(row_points, len(support)),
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
    def from_table(cls, path: str | os.PathLike[str] | pd.DataFrame, **layout: Any) -> "Distribution":
        """The empirical distribution of a file or a data frame; `tables.Layout` lists the keywords."""
        table = read_table(path, Layout(**layout))
        mass = table.counts / table.counts.sum()
        return cls(
            table.points, mass, table.name, "", table.rows, table.features, table.notes, table.row_points
        )

    def median_distance(self) -> float:
        """Between two independent draws of X, given that they differ."""
        mass = self.probabilities.sum(axis=1)
        points, mass = self.points[mass > 0], mass[mass > 0]
        checks.whole("the number of points for a median bandwidth", len(points), 2, 5000)
        distances, weights = pdist(points), squareform(np.outer(mass, mass), checks=False)
        return float(np.quantile(distances, 0.5, weights=weights, method="inverted_cdf"))

    def coarsen(self, k: int) -> "Distribution":
        """On at most k points: the centres that k-means finds, each with the probabilities of its cluster."""
        from sklearn.cluster import KMeans  # it takes long to import

        mass = self.probabilities.sum(axis=1)
        points, probabilities, mass = (x[mass > 0] for x in (self.points, self.probabilities, mass))
        if (k := checks.whole("coarsen", k, 1, MAX_POINTS)) >= len(points):
            return self
        checks.whole("coarsen times the points", k * len(points), 1, 10**8)
        means = KMeans(k, n_init=10 if k * points.size < 10**7 else 1, random_state=0)
        cluster = np.unique(means.fit_predict(points, sample_weight=mass), return_inverse=True)[1]
        sums = np.zeros((cluster.max() + 1, 2 + points.shape[1]))
        np.add.at(sums, cluster, np.hstack([probabilities, mass[:, None] * points]))
        centres = sums[:, 2:] / sums[:, :2].sum(axis=1, keepdims=True)
        order = np.lexsort(centres.T[::-1])
        note = f"The {self.m:,} points are merged into {len(centres):,} by k-means."
        return Distribution(
            centres[order],
            sums[order, :2],
            self.name,
            self.source,
            self.rows,
            self.features,
            notes=[*self.notes, note],
        )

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
