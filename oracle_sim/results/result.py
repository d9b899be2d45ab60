"""The tables of a run, or of several joined. NumPy and pandas only."""

from dataclasses import dataclass, field, replace
from html import escape
from pathlib import Path

import pandas as pd

from oracle_sim import checks
from oracle_sim.errors import InputError
from oracle_sim.naming import digest, rounded
from oracle_sim.problem import Problem
from oracle_sim.results import notes
from oracle_sim.results.plan import NO_ESTIMATOR, Plan, study_of
from oracle_sim.results.tables import CELL, Tables

_HEADLINE = (
    "oracle",
    "max_gap",
    *(f"{x}_{y}" for x in ("population_objective", "deviation", "error") for y in ("mean", "mcse")),
)


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """`summary` has a row per (n, lam, R, estimator).

    For each of those, `coverage` has a row per bound and delta, `slack_histogram` per occupied bin,
    `differences` per estimator listed before it, and `choices` per lam that it may choose. `tail` has
    P(deviation > epsilon) for each cell. A joined `plan` has all the estimators, bounds and statistics.
    """

    plan: Plan
    summary: pd.DataFrame
    coverage: pd.DataFrame
    slack_histogram: pd.DataFrame
    differences: pd.DataFrame
    choices: pd.DataFrame
    tail: pd.DataFrame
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
        """Equal for runs that differ only in their grid, estimators and bounds."""
        return digest([study_of(self.plan.identity), self.plan.confidence])

    @property
    def notes(self) -> list[str]:
        """What a reader of the tables should know."""
        plan, summary = self.plan, self.summary
        found = [f"PARTIAL: {line}" for line in self.missing] + notes.caveats(plan, summary)
        found += self.problem.notes + plan.notes
        if not summary.empty:
            found += notes.idle_axes(plan, summary) + notes.cautions(plan, summary, self.coverage)
        return found

    @property
    def tables(self) -> Tables:
        return Tables(*(getattr(self, name) for name in Tables._fields))

    def has(self, column: str) -> bool:
        """Whether the summary has a value in this column. A run leaves out what it does not compute."""
        return column in self.summary and bool(self.summary[column].notna().any())

    def one(self) -> "Result":
        """As one study, which most uses of a joined result need."""
        return self

    def one_estimator(self) -> "Result":
        """The theorem's fit if it is there, and else the first."""
        exact = {x.label for x in self.plan.estimators if x.exact}
        labels = sorted(self.summary.estimator.unique(), key=lambda x: (x == NO_ESTIMATOR, x not in exact))
        return self.select(estimator=labels[0]) if len(labels) > 1 else self

    def by_cell(self) -> "Result":
        """Each cell and bound once, whichever estimator has it: for what does not depend on the fit."""
        coverage = (
            self.coverage.drop_duplicates([*CELL, "bound", "delta"]) if len(self.coverage) else self.coverage
        )
        return replace(self, summary=self.summary.drop_duplicates(CELL), coverage=coverage)

    def select(self, **values: object) -> "Result":
        """The rows with these values, or lists of values, such as `select(lam=0.1, bound="vc")`."""
        tables = self.tables._asdict()
        for column, wanted in values.items():
            if not any(column in table for table in tables.values()):
                raise InputError(
                    f"there is no column {column!r} to select on. Use n, lam, R, estimator, bound or delta."
                )
            wanted = comparable(pd.Series([checks.plain(x) for x in checks.listed(column, wanted)]))
            having = [name for name, table in tables.items() if column in table and len(table)]
            for name in having:
                table, present = tables[name], tables[name][column].unique().tolist()
                tables[name] = table[comparable(table[column]).isin(wanted)].reset_index(drop=True)
                if tables[name].empty and name == having[0]:
                    raise InputError(f"no row has {column}={values[column]}. Choose from {present}.")
        return replace(self, **tables)

    def _repr_html_(self) -> str:
        """For a notebook."""
        varied = [x for x in self.summary if self.summary[x].nunique() > 1]
        settings = [x for x in self.summary.loc[:, :"R"] if x in varied and x != "study"] or CELL[:3]
        shown = [*settings, "estimator", *(x for x in _HEADLINE if self.has(x))]
        table = self.summary[shown].to_html(index=False, max_rows=20, float_format="{:.4g}".format, border=0)
        return f"<p>{escape(repr(self))}</p>{table}" + "".join(
            f"<p>Note: {escape(x)}</p>" for x in self.notes
        )

    def __repr__(self) -> str:
        cells = len(self.summary.drop_duplicates(CELL))
        return f"Result({self.problem}; {cells} cells{', PARTIAL' * self.partial})"


def comparable(column: pd.Series) -> pd.Series:
    """Settings match to rounding."""
    return column.map({x: rounded(x) for x in column.unique()}) if column.dtype == float else column
