"""The statistics of every run, in the order of their columns."""

from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np

from oracle_sim.checks import CLOSED_GAP
from oracle_sim.statistics.kinds import Columns, Count, Largest, Least, Mean, Rate, Statistic, Terms
from oracle_sim.statistics.reading import Per, Reading
from oracle_sim.statistics.tally import SLACK_BINS, SLACK_TOP

QUANTILES = (5, 50, 95)


class _Quantiles(Statistic):
    def terms(self, record: object, brackets: bool) -> Terms:
        names = ["deviation", "deviation_upper"][: 1 + brackets]
        return {f"histogram/{name}_histogram": getattr(record, name) for name in names}

    def columns(self, reading: Reading) -> Columns:
        found: Columns = {}
        for percent in QUANTILES:
            name = f"{self.name}{percent:02}"
            found |= reading.quantile(1 - percent / 100).columns(name, name)
        return found


class _Gap(Statistic):
    def terms(self, record: object, brackets: bool) -> Terms:
        return {"least/minus_gap": -self.value(record)} if brackets else {}

    def columns(self, reading: Reading) -> Columns:
        return {self.name: reading.gap}


class _UpperMean(Mean):
    """Of the deviation's proved upper value, which without brackets is the deviation."""

    def terms(self, record: object, brackets: bool) -> Terms:
        return super().terms(record, brackets) if brackets else {}

    def columns(self, reading: Reading) -> Columns:
        key = "deviation" if reading.optional(f"mean/{self.name}") is None else self.name
        return Mean.columns(replace(self, stored_as=key), reading)


@dataclass(frozen=True, kw_only=True)
class _Failure(Rate):
    """Tallied as the rare side, so that 1e-20 survives."""

    def columns(self, reading: Reading) -> Columns:
        sums, intervals = (
            reading.tally[f"sum/{self.key}"][:, reading.rows[self.per][0], reading.rows[self.per][1]],
            reading.intervals,
        )
        resolved = intervals.resolved(sums) | (reading.epsilon >= 1)
        failure = intervals.failure(self.estimate(reading), resolved, reading.epsilon, reading.tail_limit)
        return {
            **failure.complement().columns("coverage", "coverage"),
            **failure.columns(self.name, self.name),
            "resolved": resolved,
            "effective_size": intervals.effective(sums),
        }


class _Complement(Rate):
    def columns(self, reading: Reading) -> Columns:
        return self.estimate(reading).complement().columns(self.name, self.name)


class _SlackHistogram(Statistic):
    """A row for each cell and occupied bin. `cell` is the row of the summary."""

    def terms(self, record: object, brackets: bool) -> Terms:
        return {f"histogram/{self.name}": self.value(record)}

    def columns(self, reading: Reading) -> Columns:
        histogram, least = (
            x[reading.rows["cell"]]
            for x in (reading.tally[f"sum/{self.name}"][0], reading.tally["least/slack"])
        )
        cell, bins = np.nonzero(histogram)
        edges = np.concatenate([[0], SLACK_BINS.edges(SLACK_TOP), [np.inf]])
        return {
            "cell": cell,
            "low": np.where(bins == 0, np.minimum(least[cell], 0), edges[bins]),
            "high": edges[bins + 1],
            "probability": histogram[cell, bins] / histogram.sum(axis=1)[cell],
        }


def _mean(name: str, per: Per, most: float, label: str = "", of_fit: bool = True) -> Mean:
    return Mean(name, attrgetter(name), label=label, per=per, limits=(0, most), needs_exact_fit=of_fit)


def _rate(kind: type[Rate], name: str, event: str) -> Rate:
    sure = attrgetter(f"sure_{event}")
    return kind(name, attrgetter(event), per="threshold", stored_as=event, sure=sure, common=False)


_DEVIATION = replace(_mean("deviation", "S", 1, of_fit=False), gaps=(0, 1))
SUMMARY: list[Statistic] = [
    Count("violations", attrgetter("violation")),
    _DEVIATION,
    replace(_DEVIATION, name="deviation_at_R", per="R", stored_as="deviation"),
    _mean("empirical_objective", "lam", 1),
    _mean("population_objective", "lam", 2, "J(fit)"),
    _mean("risk", "lam", 1, of_fit=False),
    _mean("slack", "cell", 4),
    _mean("slack_fit", "cell", 3),
    _mean("slack_minimizer", "cell", 2),
    _mean("slack_comparator", "cell", 3, of_fit=False),
    _Quantiles("deviation_q", attrgetter("deviation"), per="S"),
    Largest("deviation", attrgetter("deviation"), per="S", stored_as="minus_deviation", located=False),
    Least("slack", attrgetter("slack")),
    Largest("ratio", attrgetter("ratio"), stored_as="minus_ratio"),
    Rate(
        "pitfall",
        attrgetter("pitfall"),
        label="pitfall rate",
        possible=attrgetter("possible_pitfall"),
        common=False,
    ),
    Rate("attained", attrgetter("attained"), per="lam"),
    _Gap("max_gap", attrgetter("gap")),
    Count("open_gaps", lambda r: r.gap > CLOSED_GAP, of_brackets=True),
    _UpperMean("deviation_upper", attrgetter("deviation_upper"), per="S", limits=(0, 1), gaps=(0, 0)),
]
COVERAGE: list[Statistic] = [
    _rate(_Failure, "failure", "failure"),
    _rate(_Complement, "inequality_coverage", "inequality_failure"),
    Count("undecided", lambda t: t.failure & ~t.sure_failure, per="threshold", of_brackets=True),
]
SLACK_HISTOGRAM = _SlackHistogram("slack_histogram", attrgetter("slack"))
BUILT_IN = [*SUMMARY, *COVERAGE, SLACK_HISTOGRAM]
# The columns that `precision` can aim at.
PRECISION_KEYS = (
    *(x.column for x in SUMMARY if isinstance(x, Mean | Rate)),
    *("coverage", "failure", "inequality_coverage", "failure_relative"),
)
