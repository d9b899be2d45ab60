"""Text separated by commas, semicolons, tabs, bars or spaces."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import numpy as np
import pandas as pd

from oracle_sim.errors import InputError
from oracle_sim.readers import sheet, source
from oracle_sim.readers.columns import MAX_COLUMNS, Sheet, refuse_size, shows_mark
from oracle_sim.readers.layout import Layout

_SEPARATORS = ",;\t| "


def rows(text: str, separator: str) -> Iterator[list[str]]:
    """The rows that hold something, one at a time. Raises csv.Error."""
    reader = csv.reader(source.lines(text), delimiter=separator, skipinitialspace=True)
    return (row for row in reader if any(map(str.strip, row)))


def most_entries(line: str, limit: int) -> int:
    """About how many entries any separator finds in the line. The count of words stops past `limit`."""
    return max(len(line.split(maxsplit=limit)), *map(line.count, _SEPARATORS[:-1]))


def tops(text: str, count: int = sheet.TOP_ROWS) -> dict[str, list[list[str]]]:
    """The first rows under each separator, likeliest first: the one that gives the most columns."""
    found = {}
    for separator in _SEPARATORS:
        with suppress(csv.Error):  # under the wrong separator, a long line is one oversized entry
            found[separator] = list(islice(rows(text, separator), count))
    if not found:
        raise InputError("an entry near the top is over 100,000 characters long. Check the file's quotes.")
    if not all(found.values()):
        raise InputError("the file is empty. Give one with at least one row.")
    widths = {separator: sheet.usual_width(top) for separator, top in found.items()}
    # Commas and spaces also occur inside entries, so any other separator that splits the rows wins.
    order = sorted(found, key=lambda sep: (widths[sep] == 1, sep == " ", sep == ",", -widths[sep]))
    return {separator: found[separator] for separator in order}


def _separator(found: dict[str, list[list[str]]], layout: Layout) -> str:
    if layout.numbered:
        return next(iter(found))
    for separator, top in found.items():
        if sheet.header_row(top, layout) is not None:
            return separator
    raise sheet.no_such_column(next(iter(found.values())), layout)


def read(text: str, layout: Layout) -> Sheet:
    count = text.count("\n") + (not text.endswith("\n"))
    refuse_size(count, 1)
    for line in source.lines(text):
        if len(line) > MAX_COLUMNS:
            refuse_size(1, most_entries(line, MAX_COLUMNS))
    found = tops(text)
    separator = _separator(found, layout)
    if separator == " ":
        most = max(len(line.split()) + 1 for line in source.lines(text))
    else:
        most = max(line.count(separator) + 1 for line in source.lines(text))
    most = max(most, *map(len, found[separator]))
    refuse_size(count, most)
    try:
        grid = pd.read_csv(
            # A first line of full width, since pandas takes the number of columns from there.
            io.BytesIO((separator.join("x" * most) + "\n" + text).encode()),
            sep=separator,
            dtype=object,
            na_filter=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            names=range(most),
            header=0,
        )
    except pd.errors.ParserError as error:
        raise InputError(f"the file is not CSV ({str(error).strip():.120}). Check its quotes.") from None
    places = np.arange(1, len(grid) + 1)
    if len(grid) < count:  # some quoted entries span lines
        places += (
            grid.map(lambda entry: entry.count("\n")).sum(axis=1).cumsum().shift(fill_value=0).to_numpy()
        )
    commas = any(shows_mark(entry, "comma") for row in found[separator] for entry in row)
    return Sheet(sheet.columns(grid, places, "line", layout), continental=separator == ";" or commas)
