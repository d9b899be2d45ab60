"""Excel workbooks: .xlsx, .xlsm and .xls."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd

from oracle_sim.errors import InputError
from oracle_sim.readers import sheet, source
from oracle_sim.readers.columns import Sheet, tidy
from oracle_sim.readers.layout import Layout

MAX_ENTRIES = 10_000_000
_ZIP, _XLS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_ADDRESS = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Z]{1,9})(\d{1,18})["'][^<>]*(?<!/)>""")


def recognizes(data: bytes) -> bool:
    return data.startswith((_ZIP, _XLS))


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except BaseException as error:  # calamine's panics are no Exception
        damage = isinstance(error, Exception) or type(error).__name__ == "PanicException"
        if isinstance(error, InputError) or not damage:
            raise
        raise InputError(
            f"the file cannot be read as an Excel workbook ({error!s:.100}). Save it as .xlsx or CSV."
        ) from None


def _refuse_large(entries: int) -> None:
    if entries > MAX_ENTRIES:
        raise InputError(
            f"the sheets span {entries:,} entries, which is past the limit of {MAX_ENTRIES:,} in a workbook. "
            "Clear what lies outside the table, or save it as CSV."
        )


def _xlsx(data: bytes) -> pd.ExcelFile:
    """Its size is checked first: calamine unpacks a sheet whole, and fills it out to its farthest entry."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        archive.getinfo("xl/workbook.xml")
        source.refuse_large(sum(member.file_size for member in archive.infolist()))
        entries = 0
        for member in archive.infolist():
            rows, letters = 0, b""
            for address in _ADDRESS.finditer(archive.read(member)):
                rows = max(rows, int(address[2]))
                letters = max(letters, address[1], key=lambda name: (len(name), name))
            entries += rows * sum((letter - 64) * 26**at for at, letter in enumerate(reversed(letters)))
        _refuse_large(entries)
    return pd.ExcelFile(io.BytesIO(data), engine="calamine")


def _xls(data: bytes) -> pd.ExcelFile:
    """By xlrd, since calamine takes the memory that a damaged .xls file claims before it can be asked."""
    import xlrd

    book = xlrd.open_workbook(file_contents=data, logfile=io.StringIO())
    _refuse_large(sum(page.nrows * page.ncols for page in book.sheets()))
    return pd.ExcelFile(book, engine="xlrd")


def _text(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    # A fourth decimal keeps the number 1.234 from being taken for a thousand and more.
    return re.sub(r"(\.\d{3})$", r"\g<1>0", repr(value))


def _chosen(grids: dict[str, pd.DataFrame], layout: Layout) -> pd.DataFrame:
    """The sheet that is named, or else the only one that fits the layout."""
    filled = {name: grid[(grid != "").any(axis=1)] for name, grid in grids.items()}
    tops = {name: rows[: sheet.TOP_ROWS].to_numpy().tolist() for name, rows in filled.items() if len(rows)}
    if not tops:
        raise InputError("the workbook is empty. Give a table with at least one row.")
    fitting = list(tops)
    if layout.sheet is not None:
        fitting = [name for name in tops if tidy(name) == tidy(layout.sheet)]
    elif not layout.numbered:
        fitting = [name for name in tops if sheet.header_row(tops[name], layout) is not None]
        if not fitting:
            raise sheet.no_such_column([row for top in tops.values() for row in top], layout)
    if len(fitting) != 1:
        cause = "several sheets could be the table" if fitting else f"there is no sheet {layout.sheet!r:.40}"
        raise InputError(f"{cause}. Set sheet to one of {', '.join(map(repr, fitting or tops)):.200}.")
    return grids[fitting[0]]


def read(data: bytes, layout: Layout) -> Sheet:
    # calamine warns of a default that pandas leaves unset.
    with _refusing_damage(), warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        book = _xlsx(data) if data.startswith(_ZIP) else _xls(data)
        sheets = pd.read_excel(book, sheet_name=None, header=None, dtype=object, na_filter=False)
    grid = _chosen({name: grid.map(_text).astype(object) for name, grid in sheets.items()}, layout)
    return Sheet(sheet.columns(grid, np.arange(1, len(grid) + 1), "row", layout))
