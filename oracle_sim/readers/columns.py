"""A table's columns, whatever its format, and the numbers that their entries spell."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oracle_sim.checks import Floats, Mask
from oracle_sim.errors import InputError

Ints = NDArray[np.integer[Any]]

MAX_ROWS = 10_000_000
MAX_COLUMNS = 50_000
MAX_ENTRIES = 50_000_000
MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?", "-", "."}

_FULL_STOP = re.compile(r"(?<=[^\W\d])\.$")
_GROUPED = r"[+-]?[1-9]\d{0,2}(?:[%s]\d{3})+"
# The spellings of a number under each decimal mark, and how each becomes plain.
_SPELLED = {
    "point": re.compile(r"[+-]?\d*\.\d+(?:[eE][+-]?\d+)?|" + _GROUPED % ", '" + r"(?:\.\d+)?"),
    "comma": re.compile(r"[+-]?\d*,\d+(?:[eE][+-]?\d+)?|" + _GROUPED % ". '" + r"(?:,\d+)?"),
}
_PLAIN = {"point": str.maketrans("", "", ", '"), "comma": str.maketrans(",", ".", ". '")}
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def refuse_size(rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS or rows * columns > MAX_ENTRIES:
        raise InputError(
            f"{rows:,} rows of {columns:,} columns are past the limit of {MAX_ROWS:,} rows, {MAX_COLUMNS:,} "
            f"columns or {MAX_ENTRIES:,} entries. Give fewer columns, or add up equal rows into a count."
        )


def spelling(entry: object) -> str:
    """Spacing, Unicode form and a full stop after a word do not tell entries apart."""
    return _FULL_STOP.sub("", " ".join(unicodedata.normalize("NFKC", str(entry)).replace("−", "-").split()))


def tidy(entry: object) -> str:
    """Nor does letter case, in a column's name."""
    return spelling(entry).casefold()


def floats(entries: Iterable[str]) -> Floats:
    """NaN where an entry is not a plain, finite number."""
    values = np.asarray(pd.to_numeric(np.array(list(entries), dtype=object), errors="coerce"), dtype=float)
    return np.where(np.isfinite(values), values, np.nan)


def shows_mark(entry: str, mark: str) -> bool:
    """Whether the entry is a number only if `mark` is the decimal mark."""
    return [name for name, pattern in _SPELLED.items() if pattern.fullmatch(entry)] == [mark]


@dataclass(frozen=True, eq=False)
class Column:
    """Row i holds `entries[codes[i]]`. Entries are text, or floats where the format has types."""

    title: str
    entries: NDArray[Any]
    codes: Ints
    places: Ints  # each row's number, for messages
    unit: str  # "line" or "row"
    categorical: bool = False  # its type says so, whatever its entries look like

    @classmethod
    def of(cls, title: object, values: Any, places: Ints, unit: str, categorical: bool = False) -> "Column":
        """From a float array, in which NaN is missing, or from any other values, in which None is too."""
        if values.dtype == np.float64:
            codes, entries = pd.factorize(np.asarray(values) + 0.0, use_na_sentinel=False)
        else:
            codes, distinct = pd.factorize(values)
            spelled = [*map(spelling, distinct), *[""] * bool((codes < 0).any())]
            merged, entries = pd.factorize(np.array(spelled, dtype=object))
            codes = merged[codes]
        return cls(spelling(title), entries, codes.astype(np.int32), places, unit, categorical)

    @cached_property
    def name(self) -> str:
        return self.title.casefold()

    @property
    def typed(self) -> bool:
        return self.entries.dtype == np.float64

    @cached_property
    def texts(self) -> list[str]:
        if self.typed:
            return [repr(value).removesuffix(".0").replace("nan", "") for value in self.entries.tolist()]
        return list(self.entries)

    @cached_property
    def plain(self) -> Floats:
        """Each entry as a float, or NaN if it is not a plain, finite number."""
        return np.where(np.isfinite(self.entries), self.entries, np.nan) if self.typed else floats(self.texts)

    def among(self, words: set[str]) -> Mask:
        """Which entries are one of these lower-case words."""
        return np.array([text.casefold() in words for text in self.texts], dtype=bool)

    def subset(self, rows: Mask, places: Ints) -> "Column":
        codes, used = pd.factorize(self.codes[rows])
        return replace(self, entries=self.entries[used], codes=codes.astype(np.int32), places=places)

    def refuse_row(self, row: int, cause: str) -> NoReturn:
        entry = self.texts[self.codes[row]]
        raise InputError(
            f"{self.unit} {self.places[row]} has {entry!r:.40} in column {self.name!r:.60}, {cause}"
        )

    def refuse_first(self, bad: Mask, cause: str) -> None:
        """Refuses the first row that holds a `bad` entry, if there is one."""
        if bad.any():
            self.refuse_row(int(bad[self.codes].argmax()), cause)


class Sheet(NamedTuple):
    columns: list[Column]
    format: str = "table"  # or "arff" or "libsvm", whose entries and labels are declared
    continental: bool = False  # there is reason to expect decimal commas


def _mark(column: Column, role: str, continental: bool) -> str:
    """The decimal mark that the entries show. Refuses 1,234 and the like where none does."""
    either = np.array([_EITHER.fullmatch(text) is not None for text in column.texts])
    commas = either & np.array(["," in text for text in column.texts])
    unclear = (
        "which could have a decimal mark or a thousands separator. "
        "Set decimal=point or decimal=comma to say which the decimal mark is."
    )
    shown = [mark for mark in _SPELLED if any(shows_mark(text, mark) for text in column.texts)]
    if len(shown) == 1:
        column.refuse_first(commas if shown == ["point"] else either & ~commas, unclear)
        return shown[0]
    if shown:
        column.refuse_first(either, unclear)
    elif role == "values":
        column.refuse_first(commas, unclear)
    # A factor of 1,000 that is common to all weights changes nothing.
    elif not (role == "weights" and (commas.all() or (either & ~commas).all())):
        round_ = np.array([text.endswith(",000") for text in column.texts])
        column.refuse_first(either & (~commas | round_ | continental), unclear)
    return "point"


def numbers(column: Column, decimal: str | None, role: str = "values", continental: bool = False) -> Floats:
    """Each entry as a float, NaN where it is not a finite number.

    Among "counts" and "weights", 1,234 is a thousand and more unless the table is `continental`.
    """
    if column.typed or not (role != "values" or decimal or np.isnan(column.plain).any()):
        return column.plain
    mark = decimal or _mark(column, role, continental)
    marks = [mark] if decimal else [mark, *_SPELLED]

    def plain(text: str) -> str:
        fitting = next((mark for mark in marks if _SPELLED[mark].fullmatch(text)), None)
        return text if fitting is None else text.translate(_PLAIN[fitting])

    return floats(map(plain, column.texts))
