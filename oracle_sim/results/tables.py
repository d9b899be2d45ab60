"""Tallies to rows of the tables, and the rule for stopping at a precision."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from oracle_sim.results.plan import FIRST_LOOK, Part, Plan, Selection
from oracle_sim.statistics import built_in, tally
from oracle_sim.statistics.intervals import Estimate
from oracle_sim.statistics.kinds import Columns, Statistic
from oracle_sim.statistics.reading import Reading
from oracle_sim.statistics.tally import Tally

CELL = ["n", "lam", "R", "lam_schedule", "R_schedule"]
# (part, start, stop) -> the tally of whatever is done of those replicates
TallyOf = Callable[[Part, int, int], Tally | None]


class Tables(NamedTuple):
    summary: pd.DataFrame
    coverage: pd.DataFrame
    slack_histogram: pd.DataFrame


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
        part.epsilon[thresholds],
        tally.deviation_top(plan.problem.m, part.n),
        plan.estimator.exact,
    )


def _columns(statistics: Iterable[Statistic], reading: Reading) -> Columns:
    return {name: x for statistic in statistics for name, x in statistic.columns(reading).items()}


def _coverage(plan: Plan, selection: Selection, reading: Reading) -> Columns:
    """Each array is flattened from (cells, bounds, deltas)."""
    epsilon, oracle = selection.epsilon, selection.part.oracle[selection.rows, None, None]
    quantile = Estimate(*np.stack([reading.quantile(delta) for delta in plan.deltas], axis=-1)[:, :, None])
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = Estimate(*(epsilon / q for q in (quantile.value, quantile.high, quantile.low)))
    columns = {
        "bound": np.array(list(plan.bounds), dtype=object)[:, None],
        "delta": np.array(plan.deltas),
        "epsilon": epsilon,
        **{name: x.reshape(epsilon.shape) for name, x in _columns(built_in.COVERAGE, reading).items()},
        **quantile.columns("quantile", "quantile"),
        **ratio.columns("epsilon_ratio", "epsilon_ratio"),
        "oracle": oracle,
        "vacuous": oracle + 2 * epsilon >= 1,
        "guarantee": np.array([bound.guarantee for bound in plan.bounds.values()], dtype=object)[:, None],
    }
    return {name: np.broadcast_to(x, epsilon.shape).ravel() for name, x in columns.items()}


def _tables(plan: Plan, selection: Selection, reading: Reading) -> Tables:
    """Each is indexed by the cell's position in the selection."""
    part, rows = selection.part, selection.rows
    lead = {"n": part.n, "lam": part.lam[rows], "R": part.R[rows], "S": part.S[rows]}
    lead |= {"replicates": reading.intervals.count}
    tail: dict[str, object] = {"estimator": plan.estimator.label}
    tail |= {name: np.array([getattr(cell, name) for cell in selection.cells]) for name in CELL[3:]}
    tail |= {"partial": not reading.intervals.complete} | ({"suspect": True} if part.caveat else {})

    def frame(cell: np.ndarray, columns: Columns) -> pd.DataFrame:
        before, after = (
            {key: x[cell] if isinstance(x, np.ndarray) else x for key, x in side.items()}
            for side in (lead, tail)
        )
        return pd.DataFrame(before | columns | after, index=cell)

    cells, bins = np.arange(len(rows)), built_in.SLACK_HISTOGRAM.columns(reading)
    summary = {"oracle": part.oracle[rows]} | _columns(built_in.SUMMARY, reading)
    summary |= {"oracle_lower": part.oracle_lower[rows]} | _columns(plan.statistics, reading)
    return Tables(
        frame(cells, summary),
        frame(np.repeat(cells, selection.thresholds[0].size), _coverage(plan, selection, reading)),
        frame(bins.pop("cell"), bins),
    )


def _precise(targets: dict[str, float], rows: Tables) -> pd.Series:
    """For each cell, whether every target's interval reaches no farther than asked from its estimate."""
    met = pd.Series(True, rows.summary.index)
    for key, target in targets.items():
        name = key.removesuffix("_relative")
        table = rows.summary if name in rows.summary else rows.coverage
        stem = name.rpartition("_")[0] if name in rows.summary else name
        low, high = table[f"{stem}_low"], table[f"{stem}_high"]
        error = np.fmax(high - table[name], table[name] - low).fillna(high - low)
        enough = error <= target if key == name else (error <= target * table[name]) | (table.epsilon >= 1)
        met &= enough.groupby(level=0).all().reindex(met.index, fill_value=True)
    return met


def ordered(pieces: Sequence[Tables]) -> Tables:
    if not pieces:
        return Tables(*(pd.DataFrame(columns=CELL) for _ in Tables._fields))
    joined = (pd.concat([t for t in tables if len(t)] or tables) for tables in zip(*pieces, strict=True))
    marked = (t.assign(suspect=t.suspect.eq(True)) if "suspect" in t else t for t in joined)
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
                rows = rows._replace(summary=rows.summary.assign(precise=met))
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
