"""A Gram matrix from a .npy file, delimited text or LIBSVM's precomputed-kernel format."""

import csv
import io
import os
import re
import warnings
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from tokenize import TokenError

import numpy as np

from oracle_sim.checks import Floats
from oracle_sim.errors import InputError
from oracle_sim.readers import delimited, libsvm, sheet, source
from oracle_sim.readers.columns import shows_mark

MAX_ROWS = 2000
_SHAPE = "Give a square of numbers, with at most a row of names above it and a column to its left."
_NPY = b"\x93NUMPY"
_CONTENT = re.compile(r"^[ \t,;|]*+[^#\s,;|].*", re.MULTILINE)  # a line that is neither empty nor a comment


def _refuse_large(size: int) -> None:
    if size > MAX_ROWS:
        raise InputError(f"the matrix is past the limit of {MAX_ROWS:,} rows and columns. Use fewer points.")


def _refuse_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or shape[0] != shape[1] or shape[0] < 1:
        raise InputError(f"the matrix has shape {shape!s:.60}. Give a square one, with a row per point.")
    _refuse_large(shape[0])


def _npy(path: Path) -> np.ndarray:
    header, npy = io.BytesIO(source.head(path, 2**14)), np.lib.format
    try:
        with warnings.catch_warnings(action="ignore"):  # about headers that old versions wrote
            read = (
                npy.read_array_header_1_0 if npy.read_magic(header) == (1, 0) else npy.read_array_header_2_0
            )
            shape, _, dtype = read(header)
            _refuse_shape(shape)
            if dtype.kind not in "biuf":
                raise InputError(f"the matrix holds {dtype!s:.60}, not real numbers. Save it as floats.")
            return np.load(io.BytesIO(source.content(path)), allow_pickle=False)
    except InputError:
        raise
    except (ValueError, TypeError, EOFError, SyntaxError, TokenError) as error:
        raise InputError(f"the .npy file is damaged ({error!s:.100}). Save it again.") from None


def _precomputed(text: str) -> Floats:
    """Each line is `label 0:i 1:K(xi, x1) 2:K(xi, x2) ...`. Rows and columns follow the lines' order."""
    rows, _ = libsvm.parse(text)
    _refuse_large(max(rows.shape[0], rows.shape[1] - 1))
    serials = rows[:, [0]].toarray().ravel()
    count = len(serials)
    if (
        not np.isin(serials, np.arange(1, max(count, rows.shape[1] - 1) + 1)).all()
        or len(set(serials)) < count
    ):
        raise InputError(
            "the lines do not each have their own serial number. Start each with its label and 0:i, "
            "where i counts from 1, as LIBSVM's precomputed kernels do."
        )
    rows.resize(count, MAX_ROWS + 1)
    return rows[:, serials.astype(int)].toarray()


def _floats(entries: list[str]) -> Floats | None:
    try:
        return np.array([float(entry.replace(",", ".").replace("−", "-")) for entry in entries])
    except ValueError:
        return None


def _are_names(entries: list[str]) -> bool:
    """Words, or distinct whole numbers such as pandas' 0, 1, 2, ..."""
    if all(_floats([entry]) is None for entry in entries):
        return True
    return len(set(entries)) == len(entries) and not any(
        re.fullmatch(r"-?\d*[.,]\d.*", one) for one in entries
    )


def _rows(text: str) -> Iterator[list[str]]:
    separator, top = next(iter(delimited.tops(text, 5).items()))
    titled = len(top) > 2 and sheet.width(top[0]) == 1 < sheet.width(top[1]) and _floats(top[0][:1]) is None
    try:
        for row in islice(delimited.rows(text, separator), int(titled), None):
            _refuse_large(sheet.width(row) - 1)
            yield [entry.strip() for entry in row[: sheet.width(row)]]
    except csv.Error as error:
        raise InputError(f"the file is not CSV ({error}). Check its quotes.") from None


def _delimited(text: str) -> Floats:
    """Since the matrix is square, the file's shape says whether it has a header and row names."""
    firsts, widths = zip(*((row[0], len(row)) for row in _rows(text)), strict=True)
    header, height, width = next(_rows(text)), len(firsts), widths[-1]
    corner = height == width and (_floats(header[:1]) is None or widths[0] == width - 1)
    headed = height > 1 and (corner or height == width + 1)
    named = corner or (height > 1 and width == height + 1)
    size = height - headed
    columns, rows = header[-size:], list(firsts[headed:])
    for at, count in enumerate(widths):
        if count != width and not (headed and at == 0 and count == size):
            raise InputError(
                f"row {at + 1} has {count} entries, but the last has {width}. Complete each row."
            )
    if width - named != size or (headed and not _are_names(columns)) or (named and not _are_names(rows)):
        _refuse_shape((height, width))
        raise InputError(f"row 1 starts with {header[0]!r:.40}, which is not a number. {_SHAPE}")
    if headed and named and rows != columns and set(rows) == set(columns):
        raise InputError("the rows are named in another order than the columns. Put both in one order.")
    _refuse_large(size)
    matrix = np.empty((size, size))
    comma, point, decimal = "", False, False
    for at, row in enumerate(islice(_rows(text), int(headed), None)):
        if (values := _floats(row[named:])) is None:
            entry = next(entry for entry in row[named:] if _floats([entry]) is None)
            raise InputError(f"row {at + 1 + headed} has {entry!r:.40}, which is not a number. {_SHAPE}")
        matrix[at] = values
        entries = " ".join(row[named:])
        point = point or "." in entries
        if "," in entries and not decimal:
            comma = next(entry for entry in row[named:] if "," in entry)
            decimal = any(shows_mark(entry, "comma") for entry in row[named:])
    if comma and (point or not decimal):
        raise InputError(
            f"the decimal mark is unclear, as in {comma!r:.40}. Use points, and no thousands separators."
        )
    return matrix


def read_matrix(path: str | os.PathLike[str]) -> np.ndarray:
    """A square matrix of at most 2,000 rows, in the file's order. A .npy file keeps its dtype."""
    with source.naming(path):
        if source.head(Path(path), len(_NPY)) == _NPY:
            return _npy(Path(path))
        text = source.text(source.content(Path(path)))
        lines = [line[0] for line in islice(_CONTENT.finditer(text), MAX_ROWS + 3)]
        _refuse_large(len(lines) - 2)  # there may be a title and a header
        for line in lines:
            _refuse_large(delimited.most_entries(line, 4 * MAX_ROWS) // 3)
        text = "\n".join(lines)
        del lines
        matrix = _precomputed(text) if libsvm.recognizes(text) else _delimited(text)
        _refuse_shape(matrix.shape)
        return matrix
