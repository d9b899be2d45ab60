"""Lines and planes through a result's grid."""

import numpy as np
import pandas as pd

from oracle_sim.results import labels
from oracle_sim.results.plan import CONSTANT

AXES = ("n", "lam", "R", "delta")


def keys(table: pd.DataFrame, axis: str) -> pd.Series:
    """What stays the same along n: a schedule's label, or else the value."""
    return table[axis].astype(object).where(_constant(table, axis), table.get(f"{axis}_schedule"))


def _constant(table: pd.DataFrame, axis: str) -> pd.Series:
    return table.get(f"{axis}_schedule", pd.Series(CONSTANT, table.index)) == CONSTANT


def key_text(key: float | str) -> str:
    return key if isinstance(key, str) else labels.setting(key)


def varying(table: pd.DataFrame) -> list[str]:
    return [axis for axis in AXES if axis in table and keys(table, axis).nunique() > 1]


def leading(table: pd.DataFrame) -> str:
    """The axis to draw along."""
    return next(iter(varying(table)), "n")


def hold(table: pd.DataFrame, *free: str) -> tuple[pd.DataFrame, str]:
    """The rows at the middle value of every other axis (delta: nearest 0.05), and those values in words."""
    held = []
    for axis in (axis for axis in AXES if axis in table and axis not in free):
        column = keys(table, axis)
        # A joined sweep may be ragged, so only the values with the most rows are candidates.
        sizes = column.loc[table[axis].sort_values(kind="stable").index].value_counts(sort=False)
        values = sizes.index[sizes == sizes.max()].tolist()
        place = np.abs(np.log(np.array(values) / 0.05)).argmin() if axis == "delta" else len(values) // 2
        table = table[column == values[place]]
        held.append(f"{labels.SYMBOLS[axis]} = {key_text(values[place])}")
    return table.sort_values(list(free), kind="stable"), ", ".join(held)


def along_n(table: pd.DataFrame, *also: str) -> list[tuple[dict[str, float | str], pd.DataFrame]]:
    """The rows of each lam and R, or schedule of them, in order of n."""
    names = ("lam", "R", *also)
    groups = table.sort_values("n", kind="stable").groupby([keys(table, name) for name in names], sort=False)
    return [(dict(zip(names, key, strict=True)), rows) for key, rows in groups]
