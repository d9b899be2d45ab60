"""LIBSVM's sparse format: a label, then index:value pairs."""

import io
import re
from itertools import islice
from typing import Any

import numpy as np

from oracle_sim.checks import Floats
from oracle_sim.errors import InputError
from oracle_sim.readers import source
from oracle_sim.readers.columns import MAX_COLUMNS, MAX_ENTRIES, Column, Sheet, refuse_size

_START = re.compile(r"(?:[\w.+-]+|[\d,]+)\s+(?:qid|\d+):[\w.+-]+(?:\s|$)")


def recognizes(text: str) -> bool:
    """By the first line that has more than a label."""
    lines = (line[:200].partition("#")[0].strip() for line in islice(source.lines(text), 10_000))
    return bool(_START.match(next((line for line in lines if not re.fullmatch(r"[\d.+-]*", line)), "")))


def parse(text: str) -> tuple[Any, Floats]:
    """The sparse rows, in which column j is index j, and their labels."""
    from sklearn.datasets import load_svmlight_file

    try:
        rows, labels = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
    except (ValueError, OverflowError, IndexError) as error:
        raise InputError(
            f"the file is not valid LIBSVM ({error!s:.100}). Write each line as a numeric label and then "
            f"index:value pairs, with rising indices up to {MAX_COLUMNS:,}."
        ) from None
    return rows, labels


def read(text: str) -> Sheet:
    refuse_size(text.count("\n"), 1)
    rows, labels = parse(text)
    count, largest = rows.shape[0], rows.shape[1] - 1
    if largest > MAX_COLUMNS or count * largest > MAX_ENTRIES:
        raise InputError(
            f"the index {largest:,} in {count:,} rows is past the limit of {MAX_COLUMNS:,} columns or "
            f"{MAX_ENTRIES:,} entries. Keep fewer features, and number them from 1."
        )
    places, first = np.arange(1, count + 1), 0 if (rows.indices == 0).any() else 1
    dense = rows.toarray(order="F")
    features = [Column.of(index, dense[:, index], places, "row") for index in range(first, largest + 1)]
    return Sheet([*features, Column.of("label", labels, places, "row")], "libsvm")
