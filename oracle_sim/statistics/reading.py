"""A tally, read for the cells and thresholds that are wanted of it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from oracle_sim.checks import ROUNDING, Floats, Mask
from oracle_sim.statistics.intervals import Estimate, Intervals
from oracle_sim.statistics.tally import DEVIATION_BINS, Tally, tagged

# What a tally's rows run over. The fit ignores R and the deviation sees only a radius, so each distinct value
# is tallied once: "S" and "R" are the same rows, read at each cell's two radii.
Per = Literal["lam", "S", "R", "cell", "threshold"]
_TAIL_POINTS = 40


@dataclass(frozen=True)
class Reading:
    """For C cells with T thresholds each."""

    intervals: Intervals
    rows: dict[Per, tuple[np.ndarray, ...]]  # indices that give an array of shape (C,), or (C, T)
    epsilon: Floats  # (C, T); NaN where it depends on the sample
    largest: Floats  # (C,) no sample has a larger deviation
    deviation_top: float
    exact_fit: bool = True  # if not, the fit may lie anywhere
    # Without, it is read as if every optimum were exact: the part of the error that replicates can lower.
    with_brackets: bool = True

    @property
    def tally(self) -> Tally:
        return self.intervals.tally

    @property
    def impossible(self) -> Mask:
        """For each threshold, whether no sample can exceed it."""
        return self.epsilon + ROUNDING >= self.largest[:, None]

    def of(self, tag: str, exact_fit: bool) -> "Reading":
        """For one estimator, or one difference."""
        return replace(
            self, intervals=replace(self.intervals, tally=tagged(self.tally, tag)), exact_fit=exact_fit
        )

    def optional(self, key: str) -> Floats | None:
        """An array that only a solver with brackets tallies."""
        return self.tally.get(key) if self.with_brackets else None

    def either(self, key: str, plain: str) -> Floats:
        found = self.optional(key)
        return self.tally[plain] if found is None else found

    def at(self, per: Per, estimate: Estimate) -> Estimate:
        return Estimate(*(x[self.rows[per]] for x in estimate))

    @cached_property
    def gap(self) -> Floats:
        """Each cell's widest bracket."""
        least = self.optional("least/minus_gap")
        return np.zeros(len(self.epsilon)) if least is None else -least[self.rows["cell"]] + 0.0

    @cached_property
    def _edges(self) -> Floats:
        return np.concatenate([[0], DEVIATION_BINS.edges(self.deviation_top), [1]]).clip(max=1)

    @cached_property
    def _tails(self) -> tuple[Floats, Floats]:
        """The sums above each bin, of the deviation and of its upper value."""

        def above(histogram: Floats) -> Floats:
            # Added from the top, so that the smallest survive.
            return np.cumsum(np.pad(histogram[..., :0:-1], [(0, 0), (0, 0), (1, 0)]), axis=-1)[..., ::-1]

        found = above(self.tally["sum/deviation_histogram"])
        upper = self.optional("sum/deviation_upper_histogram")
        return found, found if upper is None else above(upper)

    def quantile(self, delta: float) -> tuple[Estimate, Floats]:
        """The 1 - delta quantile of the deviation found, and that of its upper value.

        The interval includes the width of the bins, and the brackets.
        """
        (tails, upper_tails), edges, intervals = self._tails, self._edges, self.intervals

        def centre(sums: Floats, bins: np.ndarray, top: Floats | float) -> Floats:
            from_here = np.take_along_axis(sums, np.maximum(bins - 1, 0)[None, :, None], axis=-1)[..., 0]
            seen = (intervals.resolved(from_here) | (bins == 0)) & intervals.reaches(delta)
            return np.where(seen, np.minimum((edges[bins] + edges[bins + 1]) / 2, top), np.nan)

        middle, low, high = intervals.quantile_bins(tails, delta)
        value = upper = centre(tails, middle, -self.tally["least/minus_deviation"])
        if upper_tails is not tails:
            middle, _, high = intervals.quantile_bins(upper_tails, delta)
            upper = centre(upper_tails, middle, 1.0)
        return self.at("S", Estimate(value, edges[low], edges[high + 1])), upper[self.rows["S"]]

    def tail(self) -> dict[str, np.ndarray]:
        """P(deviation > epsilon) at some edges of the bins, for each cell. Its interval includes brackets."""
        (found, upper), edges, intervals = self._tails, self._edges[1:], self.intervals
        first = (found[0] < found[0, :, :1] * 0.999).argmax(axis=1) - 1
        last = (upper[0] <= 0).argmax(axis=1) - 1
        start, stop = (edges[x.clip(0)] for x in (first, np.maximum(first, last)))
        bins = np.searchsorted(edges, np.linspace(start, stop, _TAIL_POINTS, axis=1)).clip(max=len(edges) - 1)
        sure, possible = (np.take_along_axis(x, bins[None], axis=2) for x in (found, upper))
        rate, rows = intervals.rate(possible), self.rows["S"]
        value = np.where(intervals.resolved(possible), rate.value, np.nan)
        low = rate.low if upper is found else intervals.rate(sure).low
        probability = Estimate(value, low, rate.high)
        columns = {"epsilon": edges[bins]} | probability.columns("probability", "probability")
        new = np.diff(bins, axis=1, prepend=-1)[rows] > 0
        return {"cell": np.nonzero(new)[0]} | {name: x[rows][new] for name, x in columns.items()}

    def tail_limit(self) -> Floats:
        """For each threshold, the least upper limit of P(deviation > edge) over the edges below it."""
        limits = np.minimum.accumulate(self.intervals.rate(self._tails[1]).high, axis=-1)
        below = np.searchsorted(self._edges[1:], np.nan_to_num(self.epsilon, nan=-1), side="right") - 1
        return np.where(below >= 0, limits[self.rows["S"][0][:, None], below], 1.0)
