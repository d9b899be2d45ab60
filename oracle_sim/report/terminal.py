"""A result in a few lines."""

import re
from dataclasses import replace

import rich.table
from rich import box
from rich.console import Console
from rich.text import Text

from oracle_sim.report import tables
from oracle_sim.report.tables import Table
from oracle_sim.results import axes, labels
from oracle_sim.results.result import Result

_MOST_ROWS, _WIDEST = 12, 400


def console() -> Console:
    """Prints text as it is: a user's brackets are no markup, and no path or number is broken."""
    return Console(markup=False, highlight=False, emoji=False, soft_wrap=True, width=_WIDEST)


def grid(table: Table) -> rich.table.Table:
    drawn = rich.table.Table(
        box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True, padding=(0, 1, 0, 0)
    )
    for name in table.columns:
        drawn.add_column(Text(name), justify="left" if name in table.words else "right", overflow="fold")
    for row in table.rows:
        drawn.add_row(*map(Text, row))
    return drawn


def _bounds(result: Result) -> Table:
    result = result.by_cell()
    groups = [rows for _, rows in result.coverage.groupby("bound", sort=False)]
    # By the upper limit, which an unresolved row has too.
    worst = [
        rows.sort_values(["log10_failure_high", "resolved"], ascending=[False, True]).iloc[0]
        for rows in groups
    ]
    ends = [
        dict.fromkeys(
            map(labels.number, [(rows.epsilon / rows.quantile_upper).min(), rows.epsilon_ratio.max()])
        )
        for rows in groups
    ]
    columns = {
        "bound": [row.bound for row in worst],
        "ε / true quantile": [" to ".join(pair) for pair in ends],
        "worst failure rate": [labels.failure(row) for row in worst],
        "at δ": [labels.setting(row.delta) for row in worst],
    }
    if not result.coverage.resolved.all():
        columns["unresolved"] = [f"{(~rows.resolved).sum()} of {len(rows)}" for rows in groups]
    return Table("", columns, ("bound",))


def show(result: Result, out: Console) -> None:
    rows = result.summary
    if len(rows):
        if len(rows) > _MOST_ROWS:
            most = _MOST_ROWS + 2 * rows.estimator.nunique() - 2
            rows = axes.hold(rows, axes.leading(rows))[0].iloc[:most]
        shown = replace(result, summary=rows)
        table = tables.summary(shown)
        # To fit a line, a range is shown without the errors of its ends.
        brief = {
            name: [re.sub(r"\(\d+\)", "", x) if " to " in x else x for x in column]
            for name, column in table.columns.items()
            if name not in ("pitfall rate", "gap")
        }
        if shown.has("error_mean") and not all(x.exact for x in result.plan.estimators):
            brief["error"] = tables.estimators(shown).columns["error"]
        out.print()
        out.print(grid(table._replace(columns=brief)))
        count = (
            f"{len(rows)} of {len(result.summary)} rows" if len(rows) < len(result.summary) else "All rows"
        )
        violations = (
            f" Violations: {result.summary.violations.sum():,.0f}." if result.has("violations") else ""
        )
        out.print(f"{count}; standard errors in parentheses.{violations}\n")
    if len(result.coverage):
        out.print(grid(_bounds(result)))
        out.print()
    for note in result.notes:
        out.print(f"Note: {note}")
