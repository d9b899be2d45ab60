"""The statistics of every run, in the order of their columns."""

from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

import numpy as np

from oracle_sim.checks import CERTIFIED, CLOSED_GAP, Floats
from oracle_sim.statistics.intervals import Estimate, logarithm, relative
from oracle_sim.statistics.kinds import Columns, Count, Largest, Least, Mean, Rate, Statistic, Terms
from oracle_sim.statistics.reading import Per, Reading
from oracle_sim.statistics.tally import SLACK_BINS, SLACK_TOP
from oracle_sim.theorem import Computed

QUANTILES = (5, 50, 95)
# In a tally: the choices of lam, (lams, candidates), and the epsilons that read the sample, cell by cell.
CHOSEN, SAMPLED_EPSILON = "chosen", "epsilon"


class _Quantiles(Statistic):
    def terms(self, record: object, brackets: bool) -> Terms:
        names = ["deviation", "deviation_upper"][: 1 + brackets]
        return {f"histogram/{name}_histogram": getattr(record, name) for name in names}

    def columns(self, reading: Reading) -> Columns:
        found: Columns = {}
        for percent in QUANTILES:
            name = f"{self.name}{percent:02}"
            quantile, upper = reading.quantile(1 - percent / 100)
            found |= quantile.columns(name, name) | {f"{name}_upper": upper}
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
    """Tallied as the rare side, and where weights can underflow, in logarithms too."""

    def terms(self, record: object, brackets: bool) -> Terms:
        plain = super().terms(record, brackets)
        return plain | {key.replace("sum/", "log/"): x for key, x in plain.items()}

    def _logs(self, reading: Reading, prefix: str = "") -> Floats:
        key = prefix * (reading.optional(f"sum/{prefix}{self.key}") is not None) + self.key
        logs = reading.tally.get(f"log/{key}", logarithm(reading.tally[f"sum/{key}"]))
        cells, thresholds = reading.rows[self.per]
        return logs[:, cells, thresholds]

    def columns(self, reading: Reading) -> Columns:
        intervals, logs = reading.intervals, self._logs(reading)
        sums = relative(logs)
        resolved = intervals.resolved(sums) | reading.impossible | (reading.epsilon >= 1)
        found = intervals.log_rate(logs)._replace(low=intervals.log_rate(self._logs(reading, "sure_")).low)
        ends = np.where(reading.impossible, -np.inf, intervals.reported(found, resolved, reading.tail_limit))
        # Where the plain estimate is the same to rounding, it has the last digit: 5 in 100 is 0.05.
        plain = np.array(self.estimate(reading))
        failure = Estimate(*np.where(np.isclose(plain, np.exp(ends), 1e-9, 0), plain, np.exp(ends)))
        return {
            **failure.complement().columns("coverage", "coverage"),
            **failure.columns(self.name, self.name),
            "resolved": resolved,
            "effective_size": intervals.effective(sums).round(9),
            **Estimate(*ends / np.log(10)).columns(f"log10_{self.name}", f"log10_{self.name}"),
        }


class _Complement(Rate):
    def columns(self, reading: Reading) -> Columns:
        return self.estimate(reading).complement().columns(self.name, self.name)


class _SlackHistogram(Statistic):
    """A row for each cell and occupied bin. `cell` is the row of the summary.

    Under brackets there is also the histogram of the slack's upper value.
    """

    def terms(self, record: Any, brackets: bool) -> Terms:
        upper = {f"histogram/{self.name}_upper": record.slack_upper} if brackets else {}
        return {f"histogram/{self.name}": self.value(record)} | upper

    def columns(self, reading: Reading) -> Columns:
        rows, key = reading.rows["cell"], f"sum/{self.name}"
        found, upper = reading.tally[key][0][rows], reading.either(f"{key}_upper", key)[0][rows]
        cell, bins = np.nonzero(found + upper)
        edges = np.concatenate([[0], SLACK_BINS.edges(SLACK_TOP), [np.inf]])
        return {
            "cell": cell,
            "low": np.where(bins == 0, np.minimum(reading.tally["least/slack"][rows][cell], 0), edges[bins]),
            "high": edges[bins + 1],
            "probability": found[cell, bins] / found.sum(axis=1)[cell],
            "probability_upper": upper[cell, bins] / upper.sum(axis=1)[cell],
        }


def _mean(name: str, per: Per, most: float, needs: Computed, label: str = "", of_fit: bool = True) -> Mean:
    return Mean(
        name, attrgetter(name), label=label, per=per, limits=(0, most), needs_exact_fit=of_fit, needs=needs
    )


def _failure(kind: type[Rate], name: str, event: str, needs: Computed) -> Rate:
    sure = attrgetter(f"sure_{event}")
    return kind(
        name, attrgetter(event), per="threshold", stored_as=event, sure=sure, common=False, needs=needs
    )


def _possible(name: str, needs: Computed) -> Rate:
    possible, label = attrgetter(f"possible_{name}"), name.replace("_", " ") + " rate"
    return Rate(name, attrgetter(name), label=label, possible=possible, common=False, needs=needs)


_FIT, _BALL, _ALWAYS = Computed.FIT, Computed.DEVIATION, Computed(0)
_BOTH, _COMPARED = _FIT | _BALL, _FIT | Computed.COMPARISON
_DEVIATION = replace(_mean("deviation", "S", 1, _BALL, of_fit=False), gaps=(0, 1))
_OBJECTIVE = _mean("population_objective", "lam", 2, _FIT, "J(fit)")
_RISK, _ERROR = (_mean(name, "lam", 1, _FIT, of_fit=False) for name in ("risk", "error"))
_LARGEST = Largest(
    "deviation", _DEVIATION.value, per="S", stored_as="minus_deviation", located=False, needs=_BALL
)
_OF_ESTIMATORS = [
    replace(_ERROR, gaps=(0, 0)),
    replace(_mean("optimization_error", "lam", 1, _COMPARED | Computed.LEAST), gaps=(0, 1)),
    _possible("negative_slack", _COMPARED | _BALL),
    Rate("outside", attrgetter("outside"), common=False, needs=_COMPARED),
    Largest("duality_gap", attrgetter("duality_gap"), per="lam", located=False, needs=Computed.CERTIFICATE),
    Count("uncertified", lambda r: ~(r.duality_gap <= CERTIFIED), per="lam", needs=Computed.CERTIFICATE),
]
SUMMARY: list[Statistic] = [
    Count("violations", attrgetter("violation")),
    _DEVIATION,
    replace(_DEVIATION, name="deviation_at_R", per="R", stored_as="deviation"),
    _mean("empirical_objective", "lam", 1, _FIT),
    _OBJECTIVE,
    _RISK,
    _mean("slack", "cell", 4, _BOTH),
    _mean("slack_fit", "cell", 3, _BOTH),
    _mean("slack_minimizer", "cell", 2, _BOTH),
    _mean("slack_comparator", "cell", 3, _BOTH, of_fit=False),
    _Quantiles("deviation_q", attrgetter("deviation"), per="S", needs=_BALL),
    _LARGEST,
    Least("slack", attrgetter("slack")),
    Largest("ratio", attrgetter("ratio"), stored_as="minus_ratio"),
    _possible("pitfall", _BOTH),
    Rate("attained", attrgetter("attained"), per="lam", needs=_FIT),
    _Gap("max_gap", attrgetter("gap"), needs=_ALWAYS),
    Count("open_gaps", lambda r: r.gap > CLOSED_GAP, of_brackets=True, needs=_ALWAYS),
    _UpperMean(
        "deviation_upper", attrgetter("deviation_upper"), per="S", limits=(0, 1), gaps=(0, 0), needs=_BALL
    ),
    *(replace(x, optional=True) for x in _OF_ESTIMATORS),
]
COVERAGE: list[Statistic] = [
    _failure(_Failure, "failure", "failure", _BALL),
    _failure(_Complement, "inequality_coverage", "inequality_failure", _BOTH),
    Count("undecided", lambda t: t.failure & ~t.sure_failure, per="threshold", of_brackets=True, needs=_BALL),
]
SLACK_HISTOGRAM = _SlackHistogram("slack_histogram", attrgetter("slack"))
BUILT_IN = [*SUMMARY, *COVERAGE, SLACK_HISTOGRAM]
# Of one estimator's fit less another's, on the same sample.
DIFFERENCES = [replace(x, limits=(-1, 1), gaps=(0, 0)) for x in (_RISK, _ERROR, _OBJECTIVE)]
# The columns that `precision` can aim at.
PRECISION_KEYS = {x.column: x.needs for x in SUMMARY if isinstance(x, Mean | Rate)} | {
    **dict.fromkeys(("coverage", "failure", "failure_relative"), _BALL),
    "inequality_coverage": _BOTH,
}


def among(statistics: list[Statistic], computed: Computed) -> list[Statistic]:
    return [x for x in statistics if x.needs in computed]
