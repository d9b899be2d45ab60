"""Tallies to rows of the tables, and the rule for stopping at a precision."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from oracle_sim.checks import Floats
from oracle_sim.results.plan import FIRST_LOOK, NO_ESTIMATOR, Fitting, Part, Plan, Selection
from oracle_sim.statistics import built_in, tally
from oracle_sim.statistics.intervals import Estimate
from oracle_sim.statistics.kinds import Columns, Statistic
from oracle_sim.statistics.reading import Reading
from oracle_sim.statistics.tally import Tally
from oracle_sim.theorem import Computed

CELL = ["n", "lam", "R", "lam_schedule", "R_schedule"]
ROW = [*CELL, "estimator"]
_EMPTY = pd.DataFrame(columns=ROW, index=pd.Index([], int))
# (part, start, stop) -> the tally of whatever is done of those replicates
TallyOf = Callable[[Part, int, int], Tally | None]


class Tables(NamedTuple):
    summary: pd.DataFrame
    coverage: pd.DataFrame
    slack_histogram: pd.DataFrame
    differences: pd.DataFrame
    choices: pd.DataFrame
    tail: pd.DataFrame


def _reading(plan: Plan, selection: Selection, merged: Tally, complete: bool) -> Reading:
    alpha, part, rows = 1 - plan.confidence, selection.part, selection.rows
    if plan.precision:  # these shares sum to 1 over the looks, so the intervals hold at all of them at once
        look = max(0, math.ceil(math.log2(tally.replicates(merged) / FIRST_LOOK)))
        alpha /= (look + 1) * (look + 2)
    lam, S, R = (index[rows] for index in part.indices)
    thresholds = rows[:, None], selection.thresholds.reshape(len(rows), -1)
    return Reading(
        plan.method.intervals(merged, alpha, complete, bool(plan.precision)),
        {"lam": (lam,), "S": (S,), "R": (R,), "cell": (rows,), "threshold": thresholds},
        selection.epsilon.reshape(len(rows), -1),
        part.largest[rows],
        tally.deviation_top(plan.problem.m, part.n),
    )


def _columns(statistics: Iterable[Statistic], reading: Reading) -> Columns:
    return {
        name: x
        for statistic in statistics
        if statistic.is_in(reading.tally)
        for name, x in statistic.columns(reading).items()
    }


def _epsilon(selection: Selection, reading: Reading) -> tuple[Floats, Floats]:
    """With its standard error. Where it reads the sample, it is the mean."""
    part, key = selection.part, built_in.SAMPLED_EPSILON
    if f"mean/{key}" not in reading.tally:
        return selection.epsilon, selection.read(part.epsilon_mcse)
    mean, mcse = (
        x.reshape(len(part.lam), -1) for x in (reading.tally[f"mean/{key}"][0], reading.intervals.mcse(key))
    )
    mean, mcse = np.hstack([part.epsilon, mean]), np.hstack([part.epsilon_mcse, mcse])
    return selection.read(mean), selection.read(mcse)


def _coverage(plan: Plan, selection: Selection, reading: Reading) -> Columns:
    """Each array is flattened from (cells, bounds, deltas)."""
    (epsilon, mcse), oracle = _epsilon(selection, reading), selection.part.oracle[selection.rows, None, None]
    quantiles, uppers = zip(*map(reading.quantile, plan.deltas), strict=True)
    quantile = Estimate(*np.stack(quantiles, axis=-1)[:, :, None])
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = Estimate(*(epsilon / q for q in (quantile.value, quantile.high, quantile.low)))
    found = _columns(built_in.among(built_in.COVERAGE, plan.computed), reading)
    logs = {name: found.pop(name).reshape(epsilon.shape) for name in list(found) if name.startswith("log10")}
    columns = {
        "bound": np.array(list(plan.bounds), dtype=object)[:, None],
        "delta": np.array(plan.deltas),
        "epsilon": epsilon,
        **{name: x.reshape(epsilon.shape) for name, x in found.items()},
        **quantile.columns("quantile", "quantile"),
        **ratio.columns("epsilon_ratio", "epsilon_ratio"),
        "oracle": oracle,
        "vacuous": oracle + 2 * epsilon >= 1,
        "guarantee": np.array([bound.guarantee for bound in plan.bounds.values()], dtype=object)[:, None],
        "epsilon_mcse": mcse,
        "quantile_upper": np.stack(uppers, axis=-1)[:, None],
        **logs,
    }
    return {name: np.broadcast_to(x, epsilon.shape).ravel() for name, x in columns.items()}


def _choices(candidates: list[float], reading: Reading) -> Columns:
    sums = reading.tally[f"sum/{built_in.CHOSEN}"]
    found = reading.at("lam", reading.intervals.rate(sums)).columns("probability", "probability")
    return {"chosen_lam": np.tile(candidates, len(reading.epsilon))} | {
        key: x.ravel() for key, x in found.items()
    }


def _of_estimator(plan: Plan, selection: Selection, shared: Reading, place: int) -> Tables:
    """Each table is indexed by the cell's position in the selection."""
    part, rows, fittings = selection.part, selection.rows, plan.estimators
    fitting = fittings[place] if fittings else Fitting(NO_ESTIMATOR, True, {}, "", [])
    reading = shared.of(tally.tag(place, len(fittings)), fitting.exact)
    computed = plan.computed | Computed.CERTIFICATE
    lead = {"n": part.n, "lam": part.lam[rows], "R": part.R[rows], "S": part.S[rows]}
    lead |= {"replicates": reading.intervals.count}
    tail: dict[str, object] = {"estimator": fitting.label}
    tail |= {name: np.array([getattr(cell, name) for cell in selection.cells]) for name in CELL[3:]}
    tail |= {"partial": not reading.intervals.complete} | ({"suspect": True} if part.caveat else {})

    def frame(columns: Columns) -> pd.DataFrame:
        """Unless they say, the rows are shared out evenly over the cells."""
        cell = columns.pop(
            "cell", np.arange(len(rows)).repeat(len(next(iter(columns.values()))) // len(rows))
        )
        before, after = (
            {key: x[cell] if isinstance(x, np.ndarray) else x for key, x in side.items()}
            for side in (lead, tail)
        )
        return pd.DataFrame(before | columns | after, index=cell)

    def difference(baseline: int) -> pd.DataFrame:
        paired = shared.of(tally.tag(place, len(fittings), baseline), False)
        return frame(_columns(built_in.DIFFERENCES, paired)).assign(baseline=fittings[baseline].label)

    summary = {"oracle": part.oracle[rows]} | _columns(built_in.among(built_in.SUMMARY, computed), reading)
    summary |= {
        "oracle_lower": part.oracle_lower[rows],
        "bayes_error": np.full(len(rows), plan.problem.bayes_error),
    }
    slack = built_in.SLACK_HISTOGRAM
    return Tables(
        frame(summary | _columns(plan.statistics, reading)),
        frame(_coverage(plan, selection, reading)) if Computed.DEVIATION in computed else _EMPTY,
        frame(slack.columns(reading)) if slack.needs in computed else _EMPTY,
        pd.concat(map(difference, range(place))) if place else _EMPTY,
        frame(_choices(fitting.candidates, reading)) if fitting.candidates else _EMPTY,
        frame(reading.tail()).drop(columns="estimator")
        if Computed.DEVIATION in computed and not place
        else _EMPTY[CELL],
    )


def _stacked(pieces: Sequence[Tables]) -> Tables:
    """A table with no rows keeps the columns that it would have."""
    each = ([t for t in tables if len(t)] or tables[:1] for tables in zip(*pieces, strict=True))
    return Tables(*(pd.concat(tables) if len(tables) > 1 else tables[0] for tables in each))


def _tables(plan: Plan, selection: Selection, reading: Reading) -> Tables:
    return _stacked([_of_estimator(plan, selection, reading, i) for i in range(len(plan.estimators) or 1)])


def _precise(targets: dict[str, float], rows: Tables) -> pd.Series:
    """For each cell, whether every target's interval reaches no farther than asked from its estimate."""
    met = pd.Series(True, rows.summary.index.unique())
    for key, target in targets.items():
        name = key.removesuffix("_relative")
        table = rows.summary if name in rows.summary else rows.coverage
        stem = name.rpartition("_")[0] if name in rows.summary else name
        low, high = table[f"{stem}_low"], table[f"{stem}_high"]
        error = np.fmax(high - table[name], table[name] - low).fillna(high - low)
        enough = error <= target
        if key != name:  # in logarithms, which do not underflow
            value, low, high = (table[f"log10_{name}{ending}"] for ending in ("", "_low", "_high"))
            relative = np.fmax(10 ** (high - value).clip(upper=9) - 1, 1 - 10 ** (low - value))
            enough = (relative <= target) | (high == -np.inf)
        met &= enough.groupby(level=0).all().reindex(met.index, fill_value=True)
    return met


def ordered(pieces: Sequence[Tables]) -> Tables:
    if not pieces:
        return Tables(*(_EMPTY.copy() for _ in Tables._fields))._replace(tail=_EMPTY[CELL])
    marked = (t.assign(suspect=t.suspect.eq(True)) if "suspect" in t else t for t in _stacked(pieces))
    return Tables(*(table.sort_values(CELL, kind="stable", ignore_index=True) for table in marked))


def collect(plan: Plan, tally_of: TallyOf) -> tuple[Tables, list[str]]:
    """The plan's tables, and a line for each piece of work that is missing from them.

    With a precision, each cell stops at its own first look that meets it, whatever its neighbours need.
    """
    pieces, missing = [], []
    for selection in plan.selections:
        part, merged, start = selection.part, None, 0
        waiting = pd.Series(True, range(len(selection.cells)))
        for look in plan.looks(part):
            merged, start = tally.merge(merged, tally_of(part, start, look)), look
            complete = tally.replicates(merged) == look
            if not complete:
                missing.append(
                    f"n={part.n} has {tally.replicates(merged):,} of {plan.total(part):,} replicates."
                )
            if merged is None:
                break
            reading = _reading(plan, selection, merged, complete)
            rows = _tables(plan, selection, reading)
            met = _precise(plan.precision, rows)
            if plan.precision:
                rows = rows._replace(
                    summary=rows.summary.assign(precise=met.loc[rows.summary.index].to_numpy())
                )
                if rows.summary.open_gaps.any():  # waiting for brackets to narrow would never end
                    met = _precise(
                        plan.precision, _tables(plan, selection, replace(reading, with_brackets=False))
                    )
            ending = waiting & (met | (not complete or look == plan.total(part)))
            pieces.append(Tables(*(table[ending.to_numpy()[table.index]] for table in rows)))
            waiting &= ~ending
            if not waiting.any():
                break
    return ordered(pieces), list(dict.fromkeys(missing))
