"""The tables of a run, or of several joined. NumPy and pandas only."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count
from math import isclose
from pathlib import Path
from typing import Any

import pandas as pd

from oracle_sim.checks import CLOSED_GAP
from oracle_sim.errors import InputError
from oracle_sim.problem import Problem
from oracle_sim.problem.losses import ZeroOne
from oracle_sim.results import tables as estimates
from oracle_sim.results.plan import Plan, digest, rounded
from oracle_sim.results.tables import Tables
from oracle_sim.statistics import tally
from oracle_sim.statistics.tally import Tally

CELL = ["n", "lam", "R", "lam_schedule", "R_schedule"]


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """`summary` has a row per (n, lam, R), `coverage` a row per (n, lam, R, bound, delta), and
    `slack_histogram` a row per cell and occupied bin. `plan` is that of the first run joined."""

    plan: Plan
    summary: pd.DataFrame
    coverage: pd.DataFrame
    slack_histogram: pd.DataFrame
    missing: list[str] = field(default_factory=list)  # a line for each piece of work that is not done
    folder: Path | None = None

    @property
    def problem(self) -> Problem:
        return self.plan.problem

    @property
    def partial(self) -> bool:
        return bool(self.missing)

    @property
    def study(self) -> str:
        """Equal for runs that differ only in their grid and bounds, and so can be joined."""
        grid = ("n", "lam", "R", "delta", "bounds")
        return digest(
            [{key: x for key, x in self.plan.identity.items() if key not in grid}, self.plan.confidence]
        )

    @property
    def notes(self) -> list[str]:
        """What a reader of the tables should know."""
        notes = [f"PARTIAL: {line}" for line in self.missing] + self.plan.notes
        return notes if self.summary.empty else notes + _idle_axes(self) + _cautions(self)

    def select(self, **values: Any) -> "Result":
        """The rows with these values, or lists of values, such as `select(lam=0.1, bound="vc")`."""
        tables = {name: getattr(self, name) for name in Tables._fields}
        for column, wanted in values.items():
            if not any(column in table for table in tables.values()):
                raise InputError(
                    f"there is no column {column!r} to select on. Use n, lam, R, bound or delta."
                )
            wanted = _comparable(pd.Series(wanted if isinstance(wanted, list | tuple) else [wanted]))
            for name, table in tables.items():
                if column in table and len(table):
                    present = table[column].unique().tolist()
                    tables[name] = table[_comparable(table[column]).isin(wanted)].reset_index(drop=True)
                    if tables[name].empty:
                        raise InputError(f"no row has {column}={values[column]}. Choose from {present}.")
        return replace(self, **tables)

    def __repr__(self) -> str:
        return f"Result({self.problem}; {len(self.summary)} cells{', PARTIAL' * self.partial})"


def _comparable(column: pd.Series) -> pd.Series:
    return column.map({x: rounded(x) for x in column.unique()}) if column.dtype == float else column


def _idle_axes(result: Result) -> list[str]:
    summary = result.summary
    if isinstance(result.problem.loss, ZeroOne) and summary.groupby("n").size().max() > 1:
        return [
            "lam and R > 0 cannot matter under zero-one loss, since a score can always shrink. Use loss=ramp."
        ]
    groups = summary.groupby(["n", "lam"])
    varied = groups[["S", "oracle"]].max() - groups[["S", "oracle"]].min()
    if groups.R.nunique().min() > 1 and (varied <= CLOSED_GAP).all(axis=None):
        return [
            "R cannot matter here, except to the pitfall: every R holds the best comparator and is below "
            "lam^-1/2."
        ]
    return []


def _cautions(result: Result) -> list[str]:
    summary, coverage, plan, notes = result.summary, result.coverage, result.plan, []
    if summary.violations.any():
        notes.append(
            f"The inequality failed {summary.violations.sum():,} times, which means a bug in oracle_sim."
        )
    if summary.attained_rate.min() < 1 - 1e-12:
        share = min(1, 1 - summary.attained_rate.min())
        notes.append(
            f"Minimizers do not exist for up to {share:.2%} of samples; the limit of a minimizing sequence "
            "is used."
        )
    if summary.open_gaps.any():
        notes.append(
            f"{summary.open_gaps.sum():,} solutions are bracketed, not exact (widest gap "
            f"{summary.max_gap.max():.2g}). The intervals include the brackets; to close them, raise "
            "node_budget, or rescale points that are far from 0."
        )
    vacuous = coverage.groupby("bound", sort=False).vacuous.agg(["sum", "size"])
    if vacuous["sum"].any():
        shares = ", ".join(f"{name} in {k} of {rows}" for name, k, rows in vacuous.itertuples() if k)
        notes.append(f"Bounds are vacuous (oracle + 2 epsilon >= 1) in some rows: {shares}.")
    if plan.method == "rare_event" and not coverage.resolved.all():
        notes.append(
            f"{(~coverage.resolved).sum()} failure probabilities are unresolved; failure_high limits them."
        )
    if "precise" in summary and (short := summary.precise.eq(False).sum()):
        notes.append(
            f"{short} cells stopped short of the precision. Raise replicates, or node_budget if bracketed."
        )
    return notes


def _ordered(pieces: Sequence[Tables]) -> Tables:
    if not pieces:
        return Tables(*(pd.DataFrame(columns=CELL) for _ in Tables._fields))
    joined = (pd.concat([t for t in tables if len(t)] or tables) for tables in zip(*pieces, strict=True))
    return Tables(*(table.sort_values(CELL, kind="stable", ignore_index=True) for table in joined))


def collect(plan: Plan, tally_of: Callable[[int, int, int], Tally | None]) -> Result:
    """The Result of a plan, given `tally_of(part, start, stop)`: whatever is done of that range.

    With a precision, each cell stops at its own first look that meets it, whatever its neighbours need.
    """
    pieces, missing = [], []
    for number, part in enumerate(plan.parts):
        merged, start, waiting = None, 0, pd.Series(True, range(len(part.cells)))
        for look in plan.looks(part):
            merged, start = tally.merge(merged, tally_of(number, start, look)), look
            complete = tally.replicates(merged) == look
            if not complete:
                missing.append(
                    f"n={part.n} has {tally.replicates(merged):,} of {plan.total(part):,} replicates."
                )
            if merged is None:
                break
            rows = estimates.tables(plan, part, merged, complete)
            met = estimates.precise(plan.precision, rows)
            if plan.precision:
                rows = rows._replace(summary=rows.summary.assign(precise=met))
                if rows.summary.open_gaps.any():  # waiting for brackets to narrow would never end
                    narrowed = estimates.tables(plan, part, estimates.without_brackets(merged), complete)
                    met = estimates.precise(plan.precision, narrowed)
            ending = waiting & (met | (not complete or look == plan.total(part)))
            pieces.append(Tables(*(table[ending.to_numpy()[table.index]] for table in rows)))
            waiting &= ~ending
            if not waiting.any():
                break
    return Result(plan, *_ordered(pieces), missing=list(dict.fromkeys(missing)))


def join(results: Sequence[Result]) -> Result:
    """Runs of one study as one. A cell that several hold comes from the one with the most replicates."""
    if len(results) == 1:
        return results[0]
    seen: dict[tuple[Any, ...], float] = {}
    pieces = [
        Tables(r.summary, _told_apart(r.coverage, seen), r.slack_histogram) for r in results if len(r.summary)
    ]
    tables = []
    for table, keys in zip(_ordered(pieces), ([], ["bound", "delta"], ["high"]), strict=True):
        if len(table):
            table = table.assign(lam=_first_spelling(table.lam), R=_first_spelling(table.R))
            per_row = CELL + [key for key in keys if key != "high"]
            most = table.replicates == table.groupby(per_row).replicates.transform("max")
            table = (
                table[most].drop_duplicates(CELL + keys).sort_values(CELL, kind="stable", ignore_index=True)
            )
        tables.append(table)
    plan = replace(results[0].plan, notes=list(dict.fromkeys(note for r in results for note in r.plan.notes)))
    missing = list(dict.fromkeys(line for r in results for line in r.missing))
    return Result(plan, *Tables(*tables), missing=missing)


def _told_apart(coverage: pd.DataFrame, seen: dict[tuple[Any, ...], float]) -> pd.DataFrame:
    """Renumber a bound whose label an earlier run gave to other values, as after an edit to a function."""
    names = {}
    for label, rows in coverage.groupby("bound"):
        values = {(row.n, rounded(row.S), row.delta): row.epsilon for row in rows.itertuples()}
        candidates = chain([label], (f"{label}_{k}" for k in count(2)))
        name = names[label] = next(
            name
            for name in candidates
            if all(isclose(seen.get((name, *at), x), x) for at, x in values.items())
        )
        seen.update({(name, *at): x for at, x in values.items()})
    return coverage.assign(bound=coverage.bound.map(names))


def _first_spelling(column: pd.Series) -> pd.Series:
    return column.groupby(_comparable(column)).transform("first")
