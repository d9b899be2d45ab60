"""One part's tally to its rows of the tables, and the rule for stopping at a precision."""

import math
import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from oracle_sim.checks import Floats
from oracle_sim.results.plan import FIRST_LOOK, Part, Plan
from oracle_sim.statistics import tally as tallies
from oracle_sim.statistics.intervals import Enumeration, Estimate, Estimator, Importance, MonteCarlo
from oracle_sim.statistics.tally import DEVIATION_BINS, SLACK_BINS, SLACK_TOP, Tally

# Each mean, with the length of the range that its values lie in.
MEANS = {
    "deviation": 1,
    "deviation_at_R": 1,
    "empirical_objective": 1,
    "population_objective": 2,
    "risk": 1,
    "slack": 4,
    "slack_fit": 3,
    "slack_minimizer": 2,
    "slack_comparator": 3,
}
RATES = ("pitfall_rate", "attained_rate", "coverage", "failure", "inequality_coverage")
PRECISION_KEYS = (*(f"{name}_mean" for name in MEANS), *RATES, "failure_relative")
QUANTILES = (5, 50, 95)


class Tables(NamedTuple):
    """Each is indexed by the cell's position in its part."""

    summary: pd.DataFrame
    coverage: pd.DataFrame
    slack_histogram: pd.DataFrame


def _estimator(plan: Plan, tally: Tally, complete: bool) -> Estimator:
    alpha = 1 - plan.confidence
    if plan.precision:  # these shares sum to 1 over the looks, so the intervals hold at all of them at once
        look = max(0, math.ceil(math.log2(tallies.replicates(tally) / FIRST_LOOK)))
        alpha /= (look + 1) * (look + 2)
    if plan.method == "exact":
        return Enumeration(tally, alpha, complete)
    return (Importance if plan.method == "rare_event" else MonteCarlo)(tally, alpha)


def _columns(name: str, stem: str, estimate: Estimate) -> dict[str, Any]:
    return {name: estimate.value, f"{stem}_low": estimate.low, f"{stem}_high": estimate.high}


def _complement(rate: Estimate) -> Estimate:
    return Estimate(1 - rate.value, 1 - rate.high, 1 - rate.low)


class _Reader:
    """A tally's arrays, with a row for each cell."""

    def __init__(self, plan: Plan, part: Part, estimator: Estimator) -> None:
        self.plan, self.part, self.estimator, self.tally = plan, part, estimator, estimator.tally
        self.lam_index, self.S_index, self.R_index = part.indices
        top = tallies.deviation_top(plan.problem.distribution.m, part.n)
        self.edges = np.concatenate([[0], DEVIATION_BINS.edges(top), [1]]).clip(max=1)
        self.tails = self._tails("sum/deviation_histogram")
        self.upper_tails = self._tails("sum/deviation_upper_histogram") if self.bracketed else self.tails

    @property
    def bracketed(self) -> bool:
        return "count/open_gaps" in self.tally

    def _tails(self, key: str) -> Floats:
        """The sums above each bin, added from the top so that the smallest survive."""
        return np.cumsum(np.pad(self.tally[key][..., :0:-1], [(0, 0), (0, 0), (1, 0)]), axis=-1)[..., ::-1]

    def rate(self, name: str, sure: str, possible: str) -> Estimate:
        """The rate of `name`, in an interval from the sure events to the possible ones."""
        value, low, high = (
            self.tally.get(f"sum/{key}", self.tally[f"sum/{name}"]) for key in (name, sure, possible)
        )
        return Estimate(
            self.estimator.rate(value).value, self.estimator.rate(low).low, self.estimator.rate(high).high
        )

    def quantile(self, delta: float) -> Estimate:
        """The deviation's 1 - delta quantile; the interval includes the width of its bins."""
        middle, low, _ = self.estimator.quantile_bins(self.tails, delta)
        high = self.estimator.quantile_bins(self.upper_tails, delta).high
        largest = -self.tally["least/minus_deviation"]
        value = np.minimum((self.edges[middle] + self.edges[middle + 1]) / 2, largest)
        from_here = np.take_along_axis(self.tails, np.maximum(middle - 1, 0)[None, :, None], axis=-1)[..., 0]
        seen = self.estimator.resolved(from_here) | (middle == 0)
        if self.plan.method == "monte_carlo":
            seen &= self.estimator.count * delta >= 1
        estimate = Estimate(np.where(seen, value, np.nan), self.edges[low], self.edges[high + 1])
        return Estimate(*(x[self.S_index] for x in estimate))

    def means(self) -> dict[str, Any]:
        index = dict.fromkeys(("empirical_objective", "population_objective", "risk"), self.lam_index)
        index |= {"deviation": self.S_index, "deviation_at_R": self.R_index}
        columns = {}
        for name, span in MEANS.items():
            key, rows = name.removesuffix("_at_R"), index.get(name, slice(None))
            mean = columns[f"{name}_mean"] = self.tally[f"mean/{key}"][0][rows]
            columns[f"{name}_mcse"] = self.estimator.mcse(key)[rows]
            if self.plan.precision:
                # An open bracket moves the slack, which has the most optima in it, by at most three gaps.
                half = self.estimator.half_width(key, span)[rows] - 3 * self.tally.get("least/minus_gap", 0)
                columns |= {f"{name}_low": mean - half, f"{name}_high": mean + half}
        return columns

    def summary(self) -> dict[str, Any]:
        tally, part = self.tally, self.part
        columns = {"oracle": part.oracle, "violations": tally["count/violations"].astype(int)} | self.means()
        for percent in QUANTILES:
            name = f"deviation_q{percent:02}"
            columns |= _columns(name, name, self.quantile(1 - percent / 100))
        attained = self.estimator.rate(tally["sum/attained"])
        if self.plan.method == "rare_event":  # near 1, the weights' noise belongs on the complement
            others = self.estimator.rate(np.maximum(tally["sum/weight"][:, None] - tally["sum/attained"], 0))
            attained = Estimate(*np.where(others.value < attained.value, _complement(others), attained))
        has_ratio = np.isfinite(tally["least/minus_ratio"])
        return columns | {
            "deviation_max": -tally["least/minus_deviation"][self.S_index] + 0.0,
            "slack_min": tally["least/slack"],
            "slack_min_replicate": np.nan_to_num(tally["where/slack"], posinf=-1).astype(int),
            "ratio_max": np.where(has_ratio, -tally["least/minus_ratio"], np.nan),
            "ratio_max_replicate": np.where(has_ratio, tally["where/minus_ratio"], -1).astype(int),
            **_columns("pitfall_rate", "pitfall", self.rate("pitfall", "pitfall", "possible_pitfall")),
            **_columns("attained_rate", "attained", Estimate(*(x[self.lam_index] for x in attained))),
            "max_gap": -tally.get("least/minus_gap", np.zeros(len(part.cells))) + 0.0,
            "open_gaps": tally.get("count/open_gaps", np.zeros(len(part.cells))).astype(int),
            "oracle_lower": part.oracle_lower,
            "deviation_upper_mean": tally.get("mean/deviation_upper", tally["mean/deviation"])[0][
                self.S_index
            ],
        }

    def coverage(self) -> dict[str, Any]:
        """Arrays that broadcast to (C, bounds, deltas)."""
        plan, part, sums = self.plan, self.part, self.tally["sum/failure"]
        epsilon = part.epsilon.reshape(len(part.cells), -1)
        failure = self.rate("failure", "sure_failure", "failure")
        exceeded = self.rate("inequality_failure", "sure_inequality_failure", "inequality_failure")
        resolved = self.estimator.resolved(sums) | (epsilon >= 1)
        if plan.method == "rare_event":
            # An event too rare to resolve is still no likelier than any larger event that was resolved.
            limits = np.minimum.accumulate(self.estimator.rate(self.upper_tails).high, axis=-1)
            below = np.searchsorted(self.edges[1:], epsilon, side="right") - 1
            limit = np.where(below >= 0, limits[self.S_index[:, None], below], 1.0)
            high = np.where(
                epsilon >= 1, 0, np.where(resolved, failure.high, np.minimum(failure.high, limit))
            )
            failure = Estimate(np.where(resolved, failure.value, np.nan), failure.low, high)
        flat = {
            **_columns("coverage", "coverage", _complement(failure)),
            **_columns("failure", "failure", failure),
            "resolved": resolved,
            "effective_size": self.estimator.effective(sums),
            **_columns("inequality_coverage", "inequality_coverage", _complement(exceeded)),
            "undecided": self.tally.get("count/undecided", np.zeros_like(epsilon)).astype(int),
        }
        quantile = Estimate(*np.stack([self.quantile(delta) for delta in plan.deltas], axis=-1)[:, :, None])
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = Estimate(*(part.epsilon / q for q in (quantile.value, quantile.high, quantile.low)))
        return {
            "bound": np.array(plan.bounds, dtype=object)[:, None],
            "delta": np.array(plan.deltas),
            "epsilon": part.epsilon,
            **{name: values.reshape(part.epsilon.shape) for name, values in flat.items()},
            **_columns("quantile", "quantile", quantile),
            **_columns("epsilon_ratio", "epsilon_ratio", ratio),
            "oracle": part.oracle[:, None, None],
            "vacuous": part.oracle[:, None, None] + 2 * part.epsilon >= 1,
        }


def tables(plan: Plan, part: Part, tally: Tally, complete: bool) -> Tables:
    reader = _Reader(plan, part, _estimator(plan, tally, complete))
    lam_schedule, R_schedule = (np.array([cell[i] for cell in part.cells]) for i in (2, 3))
    lead: dict[str, Any] = {
        "n": part.n,
        "lam": part.lam,
        "R": part.R,
        "S": part.S,
        "replicates": tallies.replicates(tally),
    }
    tail: dict[str, Any] = {"lam_schedule": lam_schedule, "R_schedule": R_schedule, "partial": not complete}

    def frame(cell: np.ndarray, columns: dict[str, Any]) -> pd.DataFrame:
        before, after = (
            {key: x[cell] if np.ndim(x) else x for key, x in side.items()} for side in (lead, tail)
        )
        return pd.DataFrame(before | columns | after, index=cell)

    cells = np.arange(len(part.cells))
    coverage = {name: np.broadcast_to(x, part.epsilon.shape).ravel() for name, x in reader.coverage().items()}
    histogram = tally["sum/slack_histogram"][0]
    cell, bins = np.nonzero(histogram)
    edges = np.concatenate([[0], SLACK_BINS.edges(SLACK_TOP), [np.inf]])
    low = np.where(bins == 0, np.minimum(tally["least/slack"][cell], 0), edges[bins])
    mass = histogram[cell, bins] / histogram.sum(axis=1)[cell]
    return Tables(
        frame(cells, reader.summary()),
        frame(np.repeat(cells, part.epsilon[0].size), coverage),
        frame(cell, {"low": low, "high": edges[bins + 1], "probability": mass}),
    )


def without_brackets(tally: Tally) -> Tally:
    """As if every optimum were exact, which leaves the part of the error that more replicates can lower."""
    return {key: x for key, x in tally.items() if not re.search("gap|sure_|possible_|upper|undecided", key)}


def precise(targets: dict[str, float], rows: Tables) -> pd.Series:
    """For each cell, whether every target's interval reaches no farther than asked from its estimate."""
    met = pd.Series(True, rows.summary.index)
    for key, target in targets.items():
        name = key.removesuffix("_relative")
        table = rows.summary if name in rows.summary else rows.coverage
        stem = name.removesuffix("_mean").removesuffix("_rate")
        low, high = table[f"{stem}_low"], table[f"{stem}_high"]
        error = np.fmax(high - table[name], table[name] - low).fillna(high - low)
        enough = (error <= target * table[name] if key != name else error <= target) | (
            table.get("epsilon", 0) >= 1
        ) & (key != name)
        met &= enough.groupby(level=0).all().reindex(met.index, fill_value=True)
    return met
