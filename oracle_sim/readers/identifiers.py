"""Columns that name a row or its owner. As a feature, one makes every row a point and the Bayes risk 0."""

import re

import numpy as np

from oracle_sim.errors import InputError
from oracle_sim.readers.columns import Column

_ROW_NAMES = {"rownames", "rowname", "row.names", "row_names", "row", "index", "id", "unnamed: 0", "#"}
_OWNERS = (
    "patient|subject|subj|participant|respondent|person|customer|client|user|student|employee|passenger|"
    "member|account|record|sample|specimen|case|row|obs|observation|instance"
)
_ID_WORDS = {"id", "ids", "uid", "uuid", "guid", "identifier"}
_OWNER = re.compile(rf"(?:{_OWNERS})(?:no|nr|num|number|code|key|name)?|pid|mrn|ssn")
_HINTS = {"no", "nr", "number", "code", "key", "name", "serial", "ref", "idx", "index"}
_FEW_ROWS = 5  # below this, entries are often all different by chance


def _words(column: Column) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column.title).casefold()) or [""]


def _is_serial(values: np.ndarray) -> bool:
    """Whether distinct whole numbers look issued in turn rather than measured."""
    rows, steps = len(values), np.diff(np.sort(values))
    # Measurements this close together would have repeated: the birthday problem.
    crowded = (steps == 1).mean() >= 0.5 or rows / np.median(steps) > 40
    one_length = values.min() >= 1000 and len(f"{values.min():.0f}") == len(f"{values.max():.0f}")
    return bool(crowded or (one_length and rows >= 8 and (np.diff(values) > 0).all()))


def is_row_name(column: Column, numbered: bool) -> bool:
    """The column of row names that R and pandas write. `numbered` is for a table with no header."""
    if numbered:
        values = column.plain[column.codes]
        return column.name == "1" and values[0] in (0, 1) and bool((np.diff(values) == 1).all())
    return not column.name or (column.name in _ROW_NAMES and len(column.entries) == len(column.codes))


def is_identifier(column: Column, counted: bool) -> bool:
    """True if both its name and its entries say so; a refusal if only one of them does.

    In a `counted` table each row stands for a group, so a true feature may well differ in every row.
    """
    values, words = column.plain, _words(column)
    text = bool(np.isnan(values).all())
    if not text and (values[~np.isnan(values)] % 1 != 0).any():
        return False
    distinct, joined = len(values) == len(column.codes), "".join(words)
    named = bool(_ID_WORDS & {words[0], words[-1]} or re.fullmatch(f"(?:{_OWNERS})id", joined))
    if named and distinct:
        return True
    enough = len(values) >= _FEW_ROWS
    owner = _OWNER.fullmatch(joined) and enough and all(re.search(r"\d", entry) for entry in column.texts)
    if named or owner:
        cause = "is named like an identifier"
    elif distinct and enough and not counted and _looks_issued(column, words[-1] in _HINTS):
        cause = "differs in every row, like an identifier"
    else:
        return False
    name = f"{column.name:.60}"
    raise InputError(
        f"column {name!r} {cause}. Set ignore={name} to leave it out. "
        "If it is a feature, list it under categorical, or list all the features under features."
    )


def _looks_issued(column: Column, hinted: bool) -> bool:
    values = column.plain
    if np.isnan(values).any():  # text, unless it is numbers with decimal commas or other marks
        return not any(re.fullmatch(r"[+-]?[\d.]*[, '][\d.,' eE+-]+", entry) for entry in column.texts)
    return hinted or (np.abs(values).max() < 1e18 and _is_serial(values[column.codes]))
