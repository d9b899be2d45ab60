"""A user's table, in any of four layouts, to points and their counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from oracle_sim import checks
from oracle_sim.checks import MAX_POINTS, Floats
from oracle_sim.errors import InputError
from oracle_sim.readers import sheet

MAX_COORDINATES = 20_000_000
_ROW_NAMES = {"", "rownames", "rowname", "row.names", "row_names", "row", "index", "id", "unnamed: 0", "#"}
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "?", "-", "."}
_YES, _NO = {"yes", "y", "true", "t", "on", "1"}, {"no", "n", "false", "f", "off", "0", "-1"}

Column = str | int


class Table(NamedTuple):
    points: Floats  # (m, d), distinct and sorted
    counts: Floats  # (m, 2), of y = -1 and y = +1
    name: str
    rows: int
    features: list[str]


@dataclass(frozen=True)
class Layout:
    """Which columns hold what: `label` (with `count`, if rows are weighted), or `successes` with
    `failures` or `trials`.

    `features` defaults to all other columns but the row names. `categorical` names features to code as
    text although they hold numbers. `scale` standardizes the numeric ones.
    """

    features: Sequence[Column] | Column | None = None
    label: Column | None = None
    positive: str | float | bool | None = None
    count: Column | None = None
    successes: Column | None = None
    failures: Column | None = None
    trials: Column | None = None
    header: bool = True
    categorical: Sequence[Column] | Column | None = None
    scale: bool = True

    def outcome_columns(self) -> dict[str, str]:
        roles = ("label", "count", "successes", "failures", "trials")
        given = {role: sheet.tidy(getattr(self, role)) for role in roles if getattr(self, role) is not None}
        layouts = (["label"], ["label", "count"], ["successes", "failures"], ["successes", "trials"])
        if list(given) not in layouts:
            raise InputError(
                f"the outcome is given by {' and '.join(given) or 'no column'}. "
                "Name label (with count, if rows are weighted), or successes with failures or trials."
            )
        return given


def _names(role: str, columns: Sequence[Column] | Column | None) -> list[str]:
    return [] if columns is None else [sheet.tidy(name) for name in checks.listed(role, columns)]


def _counts(column: pd.Series) -> Floats:
    values = sheet.numbers(column, counts=True)
    sheet.refuse_first(column, ~(values >= 0) | (values % 1 != 0), "which is no count. Write 0, 1, 2, ...")
    return values.to_numpy()


def _is_positive(column: pd.Series, positive: str | float | bool | None) -> Floats:
    def spelled(cells: pd.Series) -> pd.Series:  # 1, 1.0 and +1 are one label
        values = sheet.numbers(cells)
        return cells.where(values.isna(), values.map("{:.15g}".format))

    labels = spelled(column)
    levels = list(labels.value_counts().index)
    if len(levels) != 2:
        raise InputError(
            f"the labels in column {column.name!r} are not two-valued: they take {len(levels)} value(s), "
            f"{', '.join(map(repr, levels[:5]))}. Choose a column with two, or merge values in the file."
        )
    # YAML reads Yes and No as booleans, so a boolean stands for any spelling of itself.
    if positive is False:
        wanted = _NO
    elif positive is True or (positive is None and _NO.intersection(levels)):
        wanted = _YES
    else:
        wanted = set() if positive is None else {spelled(pd.Series([sheet.tidy(positive)]))[0]}
    if len(wanted.intersection(levels)) != 1:
        raise InputError(
            f"positive={positive} is not a label in column {column.name!r}. "
            f"Set positive to {levels[0]!r} or {levels[1]!r}."
        )
    return labels.isin(wanted).to_numpy(dtype=float)


def _outcomes(frame: pd.DataFrame, layout: Layout) -> Floats:
    """Each row's counts of y = -1 and y = +1."""
    column = {role: frame[name] for role, name in layout.outcome_columns().items()}
    if "label" in column:
        weight = _counts(column["count"]) if "count" in column else np.ones(len(frame))
        successes: Floats = weight * _is_positive(column["label"], layout.positive)
        return np.column_stack([weight - successes, successes])
    successes = _counts(column["successes"])
    if "failures" in column:
        return np.column_stack([_counts(column["failures"]), successes])
    failures = _counts(column["trials"]) - successes
    too_few = pd.Series(failures < 0, frame.index)
    sheet.refuse_first(column["trials"], too_few, "fewer than its successes. Is that column the failures?")
    return np.column_stack([failures, successes])


def _feature(column: pd.Series) -> pd.Series:
    """Numbers if all its cells are, text if none is."""
    values = sheet.numbers(column)
    if values.isna().all():
        return column
    cause = "among numbers. Correct it, or list the column under categorical to code it as text."
    sheet.refuse_first(column, values.isna(), cause)
    return values


def encode(features: pd.DataFrame, counts: Floats, scale: bool = True) -> tuple[Floats, Floats]:
    """Distinct sorted points, with text one-hot coded and numbers standardized, and their counts."""
    seen = counts.any(axis=1)
    if not seen.any():
        raise InputError("every count is 0. Check that the right columns are named.")
    keys = [features[name].to_numpy()[seen] for name in features]
    merged = pd.DataFrame(counts[seen]).groupby(keys).sum()
    checks.whole("the number of distinct points", len(merged), 1, MAX_POINTS)
    columns = [merged.index.get_level_values(level) for level in range(len(keys))]
    width = sum(1 if column.dtype == float else column.nunique() for column in columns)
    if width * len(merged) > MAX_COORDINATES:
        raise InputError(
            f"{len(merged):,} points in {width:,} one-hot coordinates are past the limit of "
            f"{MAX_COORDINATES:,} numbers. Leave identifiers and free text out of features."
        )
    mass = merged.sum(axis=1).to_numpy()
    coded = []
    for column in columns:
        if column.dtype != float:
            coded.append(pd.get_dummies(column).to_numpy(dtype=float))
        elif scale:
            centred = column.to_numpy() - np.average(column, weights=mass)
            spread = np.sqrt(np.average(centred**2, weights=mass))
            coded.append(centred / spread if column.nunique() > 1 else np.zeros(len(column)))
        else:
            coded.append(column.to_numpy())
    return np.column_stack(coded), merged.to_numpy()


def _other_columns(frame: pd.DataFrame, taken: list[str], header: bool) -> list[str]:
    """The default features. Named ones are sorted, so that their order in the file changes nothing."""

    def is_row_name(name: str, cells: pd.Series) -> bool:
        if header:
            return name in _ROW_NAMES and (not name or cells.is_unique)
        return name == "1" and len(frame.columns) > len(taken) + 1 and counts_rows(cells)

    def counts_rows(cells: pd.Series) -> bool:
        return any(list(cells) == [str(first + row) for row in range(len(cells))] for first in (0, 1))

    names = [str(name) for name, cells in frame.items() if name not in taken and not is_row_name(name, cells)]
    if not names:
        raise InputError("no column is left to be a feature. Add one, or name it under features.")
    return sorted(names) if header else names


def _table(path: Path, layout: Layout) -> Table:
    outcomes = list(layout.outcome_columns().values())
    features, categorical = _names("features", layout.features), _names("categorical", layout.categorical)
    frame = sheet.read(path, layout.header, outcomes + features + categorical)
    features = features or _other_columns(frame, outcomes, layout.header)
    used = outcomes + features
    for name in used:
        if name not in frame:
            raise InputError(f"there is no column {name!r}. Number the columns from 1 to {frame.shape[1]}.")
        if used.count(name) > 1 or list(frame).count(name) > 1:
            raise InputError(f"column {name!r} is named twice. Give each column one name and one role.")
        missing = frame[name].isin({""} if name in categorical else _MISSING)
        sheet.refuse_first(frame[name], missing, "a missing value. Fill it in, or remove the line.")
    counts = _outcomes(frame, layout)
    last = frame.iloc[-1]
    if last.str.contains(r"\b(?:totals?|sum|all)\b").any() and (2 * counts[-1] == counts.sum(axis=0)).all():
        raise InputError(f"line {last.name} adds up the lines above it. Remove the totals.")
    columns = {name: frame[name] if name in categorical else _feature(frame[name]) for name in features}
    points, merged = encode(pd.DataFrame(columns), counts, layout.scale)
    return Table(points, merged, path.stem, len(frame), features)


def read_table(path: str | Path, layout: Layout) -> Table:
    try:
        return _table(Path(path).expanduser(), layout)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
