"""Runs of one study as one Result."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, count
from math import isclose

import pandas as pd

from oracle_sim.naming import digest, rounded, unused
from oracle_sim.results.plan import Fitting, Selection
from oracle_sim.results.result import Result, comparable
from oracle_sim.results.tables import CELL, ROW, ordered


def _bounds_apart(result: Result, seen: dict[tuple[object, ...], float]) -> Result:
    """Renumber a bound whose label an earlier run gave to other values, as after an edit to a function."""
    names: dict[str, str] = {}
    if result.coverage.empty:
        return result
    identities = dict(zip(result.plan.bounds, result.plan.identity["bounds"], strict=True))
    for label, rows in result.coverage.groupby("bound"):
        values: dict[tuple[object, ...], float] = {
            (row.n, rounded(row.S), row.delta): row.epsilon for row in rows.itertuples()
        }
        if result.plan.bounds[label].reads_sample:  # its mean varies, so it is known by its program
            values = {("program",): int(digest(identities[label]), 16)}
        free = (x for k in count(2) if (x := f"{label}_{k}") not in [*result.plan.bounds, *names.values()])
        name = names[label] = next(
            name
            for name in chain([label], free)
            if all(isclose(seen.get((name, *at), x), x) for at, x in values.items())
        )
        seen.update({(name, *at): x for at, x in values.items()})
    bounds = {names.get(label, label): bound for label, bound in result.plan.bounds.items()}
    coverage = result.coverage.assign(bound=result.coverage.bound.map(names))
    return replace(result, plan=replace(result.plan, bounds=bounds), coverage=coverage)


def _statistics_apart(result: Result, seen: dict[tuple[str, str], str]) -> Result:
    """Likewise for a statistic. `seen` maps a name and a fingerprint to the name in the joined tables."""
    statistics = []
    columns: dict[str, str] = {}
    for statistic in result.plan.statistics:
        old = statistic.name
        name = seen.setdefault((old, statistic.fingerprint), unused(old, seen.values()))
        statistics.append(replace(statistic, name=name))
        columns |= {old + ending: name + ending for ending in statistic.endings}
    plan = replace(result.plan, statistics=tuple(statistics))
    return replace(result, plan=plan, summary=result.summary.rename(columns=columns))


def _estimators_apart(result: Result, seen: dict[str, Fitting]) -> Result:
    """Likewise for an estimator. `seen` holds those of the joined tables, by label."""
    names = {}
    for fitting in result.plan.estimators:
        same = (
            label for label, x in seen.items() if x[1:] == fitting[1:] and label.startswith(fitting.label)
        )
        name = names[fitting.label] = next(same, unused(fitting.label, seen))
        seen[name] = fitting._replace(label=name)
    tables = {
        key: x.replace({"estimator": names, "baseline": names}) for key, x in result.tables._asdict().items()
    }
    code = result.plan.code
    code = code and code._replace(estimators={names[label]: x for label, x in code.estimators.items()})
    return replace(result, plan=replace(result.plan, code=code), **tables)


def _by_merit(results: Sequence[Result]) -> list[Selection]:
    """The first that holds a cell is the one whose replicates the summary names."""
    each = [
        (
            replace(x, estimators=x.estimators or frozenset(r.summary.estimator)),
            r.summary[r.summary.n == x.part.n].replicates.max(),
        )
        for r in results
        for x in r.plan.selections
    ]
    return [x for x, _ in sorted(each, key=lambda pair: (bool(pair[0].part.caveat), -pair[1]))]


def _best(table: pd.DataFrame, row: list[str], within: list[str], own: list[list[str]]) -> pd.DataFrame:
    """For each `row`, the sound run with the most replicates.

    A group of `own` columns that this run lacks comes, with its errors, from the best run that has it.
    """
    if table.empty:
        return table
    table = table.assign(lam=_first_spelling(table.lam), R=_first_spelling(table.R))
    merit = table.replicates - 2**62 * table.get("suspect", 0)
    ranked = table.loc[merit.sort_values(ascending=False, kind="stable").index]
    best = table[merit == merit.groupby([table[key] for key in row]).transform("max")]
    best = best.drop_duplicates(row + within)
    for columns in own:
        source = ranked.dropna(subset=columns[0]).drop_duplicates(row)[row + columns]
        best = best.drop(columns=columns).merge(source, "left", row)[table.columns]
    return best.sort_values(CELL, kind="stable", ignore_index=True)


def _first_spelling(column: pd.Series) -> pd.Series:
    return column.groupby(comparable(column)).transform("first")


def join(results: Sequence[Result]) -> Result:
    """A cell that several hold comes from the one with the most replicates."""
    missing = list(dict.fromkeys(line for r in results for line in r.missing))
    epsilons: dict[tuple[object, ...], float] = {}
    names: dict[tuple[str, str], str] = {}
    filled = [r for r in results if len(r.summary)]
    if len(filled) <= 1:
        return replace((filled or results)[0], missing=missing)
    fittings: dict[str, Fitting] = {}
    filled = [
        _estimators_apart(_statistics_apart(_bounds_apart(r, epsilons), names), fittings) for r in filled
    ]
    plans = [r.plan for r in filled]
    codes = [p.code for p in plans if p.code]
    identities = {label: x for p in plans for label, x in zip(p.bounds, p.identity["bounds"], strict=True)}
    plan = replace(
        plans[0],
        identity=plans[0].identity | {"bounds": list(identities.values())},
        estimators=list(fittings.values()),
        bounds={label: bound for p in plans for label, bound in p.bounds.items()},
        statistics=tuple({x.name: x for p in plans for x in p.statistics}.values()),
        selections=_by_merit(filled),
        notes=list(dict.fromkeys(note for p in plans for note in p.notes)),
        code=codes[0]._replace(estimators={k: x for c in codes for k, x in c.estimators.items()})
        if codes
        else None,
    )
    tables = ordered([r.tables for r in filled])
    own = [[x.name + ending for ending in x.endings] for x in plan.statistics]
    return Result(
        plan,
        _best(tables.summary, ROW, [], own),
        _best(tables.coverage, [*ROW, "bound", "delta"], [], []),
        _best(tables.slack_histogram, ROW, ["high"], []),
        _best(tables.differences, [*ROW, "baseline"], [], []),
        _best(tables.choices, ROW, ["chosen_lam"], []),
        _best(tables.tail, CELL, ["epsilon"], []),
        missing,
    )
