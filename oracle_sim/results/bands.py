"""Where optima are bracketed, the band that holds each mean of the summary, but for its sampling error."""

from typing import NamedTuple

import pandas as pd
from scipy.special import ndtri

from oracle_sim.statistics.kinds import Mean


def band(rows: pd.DataFrame, name: str) -> tuple[pd.Series, pd.Series]:
    """Its two ends, which are equal where nothing is open. The fit is the score that was found."""
    open_above = rows.deviation_upper_mean - rows.deviation_mean if "deviation_mean" in rows else 0
    open_below = rows.oracle - rows.oracle_lower
    value = rows.oracle if name == "oracle" else rows[f"{name}_mean"]
    below, above = {
        "oracle": (open_below, 0),
        "deviation": (0, open_above),
        "deviation_at_R": (0, (rows.get("deviation_upper_mean", value) - value).clip(0, rows.max_gap)),
        "slack": (open_below, 2 * open_above),
        "optimization_error": (0, rows.max_gap),
    }.get(name, (0, 0))
    return value - below, value + above


class Spread(NamedTuple):
    """A `value`, the band from `least` to `most` that brackets leave open, and an interval around that."""

    value: pd.Series
    low: pd.Series
    high: pd.Series
    least: pd.Series
    most: pd.Series

    @classmethod
    def of(cls, value: pd.Series, low: pd.Series | None = None, high: pd.Series | None = None) -> "Spread":
        return cls(value, value if low is None else low, value if high is None else high, value, value)

    def plus(self, other: "Spread | float", times: float = 1) -> "Spread":
        """This and so many `times` the other, which may be a negative number of times."""
        added = other if isinstance(other, Spread) else Spread.of(0 * self.value + other)
        value, low, high, least, most = (times * x for x in added)
        ordered = (value, low, high, least, most) if times >= 0 else (value, high, low, most, least)
        return Spread(*(a + b for a, b in zip(self, ordered, strict=True)))


def spread(rows: pd.DataFrame, name: str, confidence: float) -> Spread:
    """Of a quantity such as deviation, pitfall or coverage, or of any column.

    A mean has its normal interval, or the table's where it was never seen to vary.
    """
    stem = name.removesuffix("_mean").removesuffix("_rate")
    if name == "oracle" and "oracle_lower" in rows:
        return Spread(rows.oracle, *[rows.oracle_lower, rows.oracle] * 2)
    if name == "bound":
        return spread(rows, "oracle", confidence).plus(spread(rows, "deviation", confidence), 2)
    if f"{stem}_mean" not in rows:
        value = rows[name if name in rows else f"{name}_rate"].astype(float)
        if f"{stem}_mcse" in rows:
            half = -ndtri((1 - confidence) / 2) * rows[f"{stem}_mcse"]
            return Spread.of(value, value - half, value + half)
        return Spread.of(value, rows.get(f"{stem}_low"), rows.get(f"{stem}_high"))
    value, mcse, low, high = (rows[stem + ending] for ending in Mean.endings)
    half = -ndtri((1 - confidence) / 2) * mcse
    least, most = band(rows, stem) if "oracle_lower" in rows else (value, value)
    varied = mcse > 1e-12
    return Spread(value, (least - half).where(varied, low), (most + half).where(varied, high), least, most)
