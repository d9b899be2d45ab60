"""A user's table, from a file or a frame and in any of four layouts, to points and their counts."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from oracle_sim.checks import Floats, Mask
from oracle_sim.errors import InputError
from oracle_sim.readers import delimited, excel, frames, identifiers, libsvm, source, weka
from oracle_sim.readers.columns import MISSING, Column, Ints, Sheet, numbers, tidy
from oracle_sim.readers.layout import Layout
from oracle_sim.readers.levels import levels
from oracle_sim.readers.outcomes import outcomes
from oracle_sim.readers.points import Feature, merge

__all__ = ["Layout", "Table", "encode", "read_table"]


class Table(NamedTuple):
    points: Floats  # (m, d), distinct and sorted
    counts: Floats  # (m, 2), of y = -1 and y = +1
    name: str
    rows: int  # those that were kept
    features: list[str]
    row_points: Ints  # each data row's index in `points`, or -1
    notes: list[str]


def encode(features: pd.DataFrame, counts: Floats, scale: bool = True) -> tuple[Floats, Floats]:
    """Distinct sorted points, with text one-hot coded and floats standardized, and their counts."""
    rows = np.arange(len(features))
    columns = [Feature(str(name), values.to_numpy(), rows) for name, values in features.items()]
    return merge(columns, counts, scale)[:2]


def _sheet(path: Path, layout: Layout) -> Sheet:
    """The format is told by the content, since LIBSVM files often have no suffix."""
    data = source.content(path)
    if excel.recognizes(data):
        return excel.read(data, layout)
    text = source.text(data, layout.encoding)
    del data
    if weka.recognizes(text):
        return weka.read(text)
    return libsvm.read(text) if libsvm.recognizes(text) else delimited.read(text, layout)


def _completed(layout: Layout, sheet: Sheet) -> Layout:
    """With what ARFF and LIBSVM files say themselves."""
    if sheet.format == "table":
        return layout
    if sheet.format == "libsvm" and layout.label is not None:
        if tidy(layout.label) not in ("label", "0", "1"):
            raise InputError(f"label={layout.label!s:.40}, but a LIBSVM file's label comes first. Remove it.")
        layout = replace(layout, label=None)
    unnamed = layout.label is None and layout.successes is None
    label = sheet.columns[-1].name if unnamed else layout.label
    return replace(layout, label=label, header=True, case=layout.case or "keep")


def _named(sheet: Sheet, names: list[str], layout: Layout) -> list[Column]:
    by_name: dict[str, list[Column]] = {}
    for column in sheet.columns:
        by_name.setdefault(column.name, []).append(column)
    for name in names:
        if name not in by_name:
            way = f"Choose among {', '.join(by_name)!r:.200}"
            if layout.numbered:
                way = f"Number the columns from 1 to {len(sheet.columns)}"
            raise InputError(f"there is no column {name!r:.60}. {way}.")
    return [column for name in names for column in by_name[name]]


def _default_features(sheet: Sheet, layout: Layout) -> tuple[list[Column], list[str]]:
    """Named ones are sorted, so that their order in the file changes nothing."""
    taken = {*layout.outcome_columns().values(), *layout.names("ignore")}
    others = [column for column in sheet.columns if column.name not in taken]
    if sheet.format == "libsvm":
        return others, []
    numbered, listed = layout.numbered, layout.as_text
    counted = layout.label is None or layout.count is not None
    kept = others
    if len(kept) > 1 or not numbered:
        kept = [one for one in kept if one.name in listed or not identifiers.is_row_name(one, numbered)]
    if len(kept) > 1:  # a lone column can only be meant as the feature
        kept = [one for one in kept if one.name in listed or not identifiers.is_identifier(one, counted)]
    left_out = set(others) - set(kept)
    notes = [
        f"Column {column.name!r} names the rows, so it is not a feature."
        if column.name
        else "A column without a name is not a feature."
        for column in others
        if column in left_out and len(column.entries) > 1
    ]
    return kept if numbered else sorted(kept, key=lambda column: column.name), notes


def _is_text(column: Column, layout: Layout) -> bool:
    if column.categorical or column.name in layout.as_text:
        return True
    return not column.typed and bool(np.isnan(numbers(column, layout.decimal)).all())


def _absent(column: Column, sheet: Sheet, layout: Layout) -> Mask:
    """Which of the column's entries stand for a missing value."""
    if column.typed:
        return np.isnan(column.entries)
    absent = column.among(MISSING)
    if sheet.format == "arff" or (
        # A user who lists a column vouches for levels such as NA. Among numeric codes they are still gaps.
        column.name in layout.as_text and not (layout.missing and not np.isnan(column.plain[~absent]).any())
    ):
        return column.among({""})
    signs = any(re.fullmatch(r"\++|\+/-|±", text) for text in column.texts)
    label = column.name == layout.outcome_columns().get("label") and tidy(layout.positive) == "-"
    return absent & ~column.among({"-"}) if signs or label else absent


def _complete_rows(
    used: list[Column], outcome: list[Column], sheet: Sheet, layout: Layout
) -> tuple[Mask, dict[Column, Column], list[str]]:
    """The rows to keep, each used column on those rows with its missing values as "", and notes."""
    keep, levelled, notes = np.ones(len(used[0].codes), dtype=bool), {}, []
    for column in used:
        if not (absent := _absent(column, sheet, layout)).any():
            continue
        text = column not in outcome and _is_text(column, layout)
        if text and (layout.missing == "level" or (layout.missing is None and sheet.format == "arff")):
            levelled[column] = replace(column, entries=np.where(absent, "", np.array(column.texts, object)))
        elif layout.missing is None:
            column.refuse_first(
                absent,
                "a missing value. Set missing=drop to drop such rows, or missing=level to keep 'missing' as "
                "a level of each text column and drop only the rows that lack a number or an outcome.",
            )
        else:
            keep &= ~absent[column.codes]
    if levelled:
        names = ", ".join(repr(column.name) for column in levelled)
        where = f"column {names}" if len(levelled) == 1 else f"{len(levelled)} columns"
        notes.append(f"A missing value is a level of its own in {where}.")
    cleaned = {column: levelled.get(column, column) for column in used}
    if not keep.any():
        raise InputError("every row has a missing value. List the emptiest columns under ignore.")
    if not keep.all():
        places = used[0].places[keep]
        cleaned = {column: values.subset(keep, places) for column, values in cleaned.items()}
        notes.append(f"Dropped for missing values: {(~keep).sum():,} of {len(keep):,} rows.")
    return keep, cleaned, notes


def _feature(column: Column, layout: Layout) -> tuple[Feature, list[str]]:
    """Numbers if all its entries are, text if none is."""
    if not _is_text(column, layout):
        values = numbers(column, layout.decimal)
        cause = "among numbers. Correct it, or list the column under categorical to code it as text."
        column.refuse_first(np.isnan(values), cause)
        return Feature(column.name, values + 0.0, column.codes), []
    names = levels(column, layout.case)
    cased = len(set(names)) > len({name.casefold() for name in names})
    notes = [f"Letter case tells levels apart in column {column.name!r}."] if cased else []
    return Feature(column.name, np.array(names, dtype=object), column.codes), notes


def _refuse_totals(sheet: Sheet, row: int, counts: Floats) -> None:
    """`row` is the last one kept."""
    words = " ".join(column.entries[column.codes[row]] for column in sheet.columns if not column.typed)
    adds_up = np.allclose(2 * counts[-1], counts.sum(axis=0), rtol=1e-9, atol=0)
    if adds_up and re.search(r"\b(?:totals?|sum|all)\b", words.casefold()):
        first = sheet.columns[0]
        raise InputError(f"{first.unit} {first.places[row]} adds up the rows above it. Remove the totals.")


def _table(sheet: Sheet, layout: Layout, name: str) -> Table:
    layout = _completed(layout, sheet)
    _named(sheet, layout.named_columns(), layout)
    roles = layout.outcome_columns()
    if layout.features is None:
        features, notes = _default_features(sheet, layout)
    else:
        ignored = set(layout.names("ignore"))
        chosen = [name for name in layout.names("features") if name not in ignored]
        features, notes = _named(sheet, chosen, layout), []
    if not features:
        raise InputError("no column is left to be a feature. Add one, or name it under features.")
    outcome = _named(sheet, list(roles.values()), layout)
    used = outcome + features
    if (twice := pd.Index([column.name for column in used]).duplicated()).any():
        repeated = used[twice.argmax()].name
        raise InputError(f"column {repeated!r:.60} is named twice. Give each column one name and one role.")
    keep, cleaned, dropped = _complete_rows(used, outcome, sheet, layout)
    by_role = {role: cleaned[column] for role, column in zip(roles, outcome, strict=True)}
    counts, signs = outcomes(by_role, sheet, layout)
    _refuse_totals(sheet, int(np.flatnonzero(keep)[-1]), counts)
    coded, cased = zip(*(_feature(cleaned[column], layout) for column in features), strict=True)
    points, merged, kept_points = merge(coded, counts, layout.scale)
    row_points = np.full(len(keep), -1)
    row_points[keep] = kept_points
    notes = [*signs, *notes, *dropped, *(note for some in cased for note in some)]
    return Table(points, merged, name, len(counts), [column.name for column in features], row_points, notes)


def read_table(path: str | os.PathLike[str] | pd.DataFrame, layout: Layout) -> Table:
    if isinstance(path, pd.DataFrame):
        return _table(frames.read(path, layout), layout, "table")
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"a {type(path).__name__} is not a table. Give a file's path or a pandas DataFrame.")
    with source.naming(path):
        return _table(_sheet(Path(path), layout), layout, source.stem(Path(path)))
