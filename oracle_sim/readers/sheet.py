"""Delimited text, as people save and type it, to a frame of tidy strings and then to numbers."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from oracle_sim.errors import InputError

MAX_BYTES = 200 * 2**20
_SEPARATORS = ",;\t| "
_HEADER_SEARCH_ROWS = 100
_GROUPED = r"[+-]?[1-9]\d{0,2}(?:%s\d{3})+"

Row = tuple[int, list[str]]


def tidy(cell: object) -> str:
    """Letter case, spacing, Unicode spelling and a full stop after a word do not tell cells apart."""
    words = unicodedata.normalize("NFKC", str(cell)).replace("−", "-").replace("\0", "").casefold().split()
    return re.sub(r"(?<=[^\W\d])\.$", "", " ".join(words))


def _text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"the file is past {MAX_BYTES >> 20} MB. Add up equal rows into a count column.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"the file cannot be read ({error.strerror}). Check the path.") from None
    except UnicodeDecodeError:
        raise InputError("the file is not UTF-8 text. Save it as CSV UTF-8.") from None


def _rows(text: str, separator: str) -> Iterator[Row]:
    """The rows that hold something, each with its line number."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"line {reader.line_num} is not CSV ({error}). Check its quotes.") from None


def _width(cells: list[str]) -> int:
    return max(index + 1 for index, cell in enumerate(cells) if cell.strip())


def _usual_width(rows: list[Row]) -> int:
    widths = Counter(_width(cells) for _, cells in rows)
    return max(widths, key=lambda width: (widths[width], width))


def _top(text: str) -> dict[str, list[Row]]:
    """The first rows under each separator, likeliest first: the one that gives the most columns."""
    tops = {sep: list(islice(_rows(text, sep), _HEADER_SEARCH_ROWS)) for sep in _SEPARATORS}
    if not all(tops.values()):
        raise InputError("the file is empty. Give a table with at least one row.")
    widths = {sep: _usual_width(rows) for sep, rows in tops.items()}
    # Commas and spaces also occur inside cells, so any other separator that splits the rows wins.
    order = sorted(tops, key=lambda sep: (widths[sep] == 1, sep == " ", sep == ",", -widths[sep]))
    return {sep: tops[sep] for sep in order}


def _with_header(text: str, wanted: list[str]) -> tuple[list[str], list[Row]]:
    """The header is the first row that names every wanted column."""
    tops = _top(text)
    for separator, rows in tops.items():
        for index, (_, cells) in enumerate(rows):
            if set(wanted) <= set(map(tidy, cells)) and _width(cells) > 1:
                names = [tidy(cell) for cell in cells[: _width(cells)]]
                body = list(islice(_rows(text, separator), index + 1, None))
                if all(_width(cells) == len(names) + 1 for _, cells in body):
                    names.insert(0, "")  # R leaves the row names out of the header
                return names, body
    rows = next(iter(tops.values()))
    likeliest = max(rows, key=lambda row: (len(set(wanted) & set(map(tidy, row[1]))), _width(row[1])))[1]
    absent = [name for name in wanted if name not in map(tidy, likeliest)] or wanted
    raise InputError(
        f"there is no column {absent[0]!r} among {', '.join(likeliest)!r:.200}. "
        "Check the name, or set header=false and number the columns from 1."
    )


def _without_header(text: str) -> tuple[list[str], list[Row]]:
    body = list(_rows(text, next(iter(_top(text)))))
    width = _usual_width(body)
    while width > 1 and _width(body[0][1]) == 1 and re.search(r"[^\W\d]", body[0][1][0]):
        del body[0]  # a title
    return [str(index + 1) for index in range(width)], body


def read(path: Path, header: bool, wanted: list[str]) -> pd.DataFrame:
    """The table's cells, indexed by line number. Without a header, columns are "1", "2", ..."""
    text = _text(path)
    names, body = _with_header(text, wanted) if header else _without_header(text)
    if not body:
        raise InputError("the table has a header but no rows. Add its rows.")
    for line, cells in body:
        if len(cells) > len(names) and _width(cells) > len(names):
            raise InputError(
                f"line {line} has {_width(cells)} cells, but the table has {len(names)} columns. "
                "Quote cells that hold the separator, and remove notes."
            )
    padded = [(cells + [""] * len(names))[: len(names)] for _, cells in body]
    frame = pd.DataFrame(padded, index=[line for line, _ in body], dtype=object)
    frame = frame.apply(lambda column: column.map({cell: tidy(cell) for cell in column.unique()}))
    frame.columns = names
    return frame


def refuse_first(column: pd.Series, bad: pd.Series, cause: str) -> None:
    if bad.any():
        line = bad.idxmax()
        raise InputError(f"line {line} has {column[line]!r:.40} in column {column.name!r}, {cause}")


def numbers(column: pd.Series, counts: bool = False) -> pd.Series:
    """The column's cells as floats, NaN where one is not a finite number.

    A comma is a decimal mark if some cell shows that it is no thousands separator. Among `counts`,
    which are whole, 1,234 can only be a thousand and more.
    """
    comma = column.str.fullmatch(r"[+-]?\d*,\d+(?:e[+-]?\d+)?")
    grouped = column.str.fullmatch(_GROUPED % ",")
    unclear = "which could have a decimal mark or a thousands separator. Write it as 1234 or as 1.2340."
    if counts:
        refuse_first(column, column.str.fullmatch(_GROUPED % r"\."), unclear)
    if (comma & ~grouped).any():
        column = column.mask(comma, column.str.replace(",", "."))
    elif counts:
        refuse_first(column, grouped & column.str.fullmatch(r"\d+,000"), unclear)
        column = column.mask(grouped, column.str.replace(",", ""))
    else:
        refuse_first(column, grouped, unclear)
    column = column.mask(column.str.fullmatch(_GROUPED % "[ ']"), column.str.replace("[ ']", "", regex=True))
    values = pd.to_numeric(column, errors="coerce").astype(float)
    return values.where(np.isfinite(values))
