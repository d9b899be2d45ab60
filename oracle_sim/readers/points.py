"""Rows of features to distinct points: text one-hot coded, numbers standardized."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oracle_sim.checks import MAX_POINTS, Floats
from oracle_sim.errors import InputError
from oracle_sim.readers.columns import Ints

MAX_COORDINATES = 20_000_000


class Feature(NamedTuple):
    """Row i has the value `values[codes[i]]`: a float, or the name of a level."""

    name: str
    values: NDArray[Any]
    codes: Ints


def _ranks(features: Sequence[Feature]) -> Ints:
    """Each row's place among the distinct rows, sorted by the first feature, then the second, ..."""
    ranks = np.zeros(len(features[0].codes), dtype=np.int64)
    for feature in features:
        places, distinct = pd.factorize(feature.values, sort=True)
        ranks, seen = pd.factorize(ranks * len(distinct) + places[feature.codes], sort=True)
        if len(seen) == len(ranks):
            break
    return ranks


def _standardized(name: str, values: Floats, mass: Floats) -> Floats:
    if values.min() == values.max():
        return np.zeros(len(values))
    with np.errstate(all="ignore"):
        centred = values - np.average(values, weights=mass)
        spread = np.sqrt(np.average(centred**2, weights=mass))
    if not 1e-150 < spread < np.inf:
        raise InputError(f"column {name!r:.60} is too large or too small to be scaled. Change its unit.")
    return centred / spread


def merge(features: Sequence[Feature], counts: Floats, scale: bool) -> tuple[Floats, Floats, Ints]:
    """The sorted points that have mass, their counts (m, 2), and each row's point or -1."""
    if not counts.any():
        raise InputError("every count is 0. Check that the right columns are named.")
    ranks = _ranks(features)
    # Weights are added in order of size, so that the order of the rows leaves no trace in the rounding.
    orders = (np.argsort(label, kind="stable") for label in counts.T)
    sums = [np.bincount(ranks[order], counts[order, y]) for y, order in enumerate(orders)]
    merged = np.column_stack(sums).astype(float)
    seen = merged.any(axis=1)
    if seen.sum() > MAX_POINTS:
        raise InputError(
            f"the number of distinct points, {seen.sum():,}, is past the limit of {MAX_POINTS:,}. "
            "Round the features, or use fewer of them."
        )
    examples = np.empty(len(merged), dtype=np.int64)
    examples[ranks] = np.arange(len(ranks))
    examples, merged = examples[seen], merged[seen]
    columns = [feature.values[feature.codes[examples]] for feature in features]
    width = sum(1 if column.dtype == float else len(set(column)) for column in columns)
    if width * len(merged) > MAX_COORDINATES:
        raise InputError(
            f"{len(merged):,} points in {width:,} coordinates are past the limit of "
            f"{MAX_COORDINATES:,} numbers. Leave identifiers and free text out of features."
        )
    coded, mass = [], merged.sum(axis=1)
    for feature, column in zip(features, columns, strict=True):
        if column.dtype != float:
            places, names = pd.factorize(column, sort=True)
            coded.append((places[:, None] == np.arange(len(names))).astype(float))
        else:
            coded.append(_standardized(feature.name, column, mass) if scale else column)
    return np.column_stack(coded), merged, np.where(seen, np.cumsum(seen) - 1, -1)[ranks]
