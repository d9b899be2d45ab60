"""Rows of text, as people save and type them, to named columns: where the header is, and if there is one."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from oracle_sim.errors import InputError
from oracle_sim.readers.columns import MISSING, Column, Ints, spelling, tidy
from oracle_sim.readers.layout import Layout

TOP_ROWS = 100  # the header is among these
_NUMBER = re.compile(r"[+-]?[.,]?\d[\d.,' ]*(?:e[+-]?\d+)?")

Rows = Sequence[Sequence[str]]


def width(row: Sequence[str]) -> int:
    return max((index + 1 for index, entry in enumerate(row) if entry.strip()), default=0)


def usual_width(rows: Rows) -> int:
    widths = Counter(map(width, rows))
    return max(widths, key=lambda width: (widths[width], width))


def header_row(top: Rows, layout: Layout) -> int | None:
    """The first row that names every column that the layout does."""
    wanted = set(layout.named_columns())
    return next((at for at, row in enumerate(top) if width(row) > 1 and wanted <= set(map(tidy, row))), None)


def no_such_column(top: Rows, layout: Layout) -> InputError:
    wanted = layout.named_columns()
    likeliest = max(top, key=lambda row: (len(set(wanted) & set(map(tidy, row))), width(row)))
    absent = [name for name in wanted if name not in map(tidy, likeliest)] or wanted
    names = ", ".join(likeliest)
    encoding = "" if (names + absent[0]).isascii() else " If letters are garbled, set encoding."
    return InputError(
        f"there is no column {absent[0]!r:.60} among {names!r:.200}. "
        f"Check the name, or set header=false and number the columns from 1.{encoding}"
    )


def _is_data(columns: list[Column], layout: Layout) -> bool:
    """Whether the supposed header reads like one more row of the table."""

    def numeric(column: Column) -> bool:
        present = [text.casefold() for text in column.texts[:TOP_ROWS] if text.casefold() not in MISSING]
        return bool(present) and all(_NUMBER.fullmatch(text) for text in present)

    def recurs(column: Column) -> bool:
        return bool(column.among({column.name}).any())

    named = [column for column in columns if column.name not in MISSING - {"-"}]
    if any(numeric(column) and not _NUMBER.fullmatch(column.name) for column in named):
        return False
    outcomes = [column for column in named if column.name in layout.outcome_columns().values()]
    if [column.name for column in named] == [str(index) for index in range(len(named))]:  # pandas' own names
        return columns[0].name != "" and any(map(recurs, outcomes))
    if [column.name for column in named if recurs(column)] == ["y"]:  # the usual name, over labels y and n
        return False
    return any(numeric(column) or recurs(column) for column in outcomes)


def columns(grid: pd.DataFrame, places: Ints, unit: str, layout: Layout) -> list[Column]:
    """From a frame of strings. Without a header, the columns are named 1, 2, ..."""
    found = [Column.of(at + 1, entries.to_numpy(), places, unit) for at, entries in grid.items()]
    widths = np.zeros(len(grid), dtype=np.int32)
    for at, column in enumerate(found):
        widths[(column.entries != "")[column.codes]] = at + 1
    body = widths > 0
    filled = np.flatnonzero(body)
    if not len(filled):
        raise InputError("the file is empty. Give a table with at least one row.")
    top = grid.iloc[filled[:TOP_ROWS]].to_numpy().tolist()
    if not layout.numbered:
        header = header_row(top, layout)
        if header is None:
            raise no_such_column(top, layout)
        titles = top[header][: width(top[header])]
        body[: filled[header] + 1] = False
        if (widths[body] == len(titles) + 1).all():
            titles.insert(0, "")  # R leaves the row names out of the header
    else:
        tally = np.bincount(widths[body])
        titles = [column.title for column in found[: np.flatnonzero(tally == tally.max())[-1]]]
        for row, entries in zip(filled, top, strict=False):
            if len(titles) == 1 or widths[row] > 1 or not re.search(r"[^\W\d]", entries[0]):
                break
            body[row] = False  # a title
    if not body.any():
        raise InputError("the table has a header but no rows. Add its rows.")
    if (long := body & (widths > len(titles))).any():
        raise InputError(
            f"{unit} {places[long.argmax()]} has {widths[long.argmax()]} entries, but the table has "
            f"{len(titles)} columns. Quote entries that hold the separator, and remove notes."
        )
    places = places[body]
    found = [
        replace(column.subset(body, places), title=spelling(title))
        for title, column in zip(titles, found, strict=False)
    ]
    if layout.header is None and _is_data(found, layout):
        raise InputError(
            f"the header {', '.join(titles)!r:.100} looks like a row of data. If the table has no header, "
            "set header=false and number the columns from 1. If that is its header, set header=true."
        )
    return found
