"""Weka's ARFF format, dense or sparse."""

import re
from collections.abc import Iterator
from itertools import islice

import numpy as np

from oracle_sim.errors import InputError
from oracle_sim.readers import source
from oracle_sim.readers.columns import Column, Sheet, refuse_size

_QUOTED = r"""'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+\""""
_LEVEL = rf"""(?:{_QUOTED}|[^\s,'"{{}}]++)"""
_ATTRIBUTE = re.compile(
    rf"@attribute\s++(?P<name>{_QUOTED}|[^\s{{]++)\s*+(?:"
    rf"(?P<levels>\{{\s*+{_LEVEL}(?:\s*+,\s*+{_LEVEL})*+\s*+\}})\s*+(?:%.*)?"
    r"|(?P<numeric>numeric|real|integer)\b.*|(?:string|date)\b.*)",
    re.IGNORECASE,
)


def recognizes(text: str) -> bool:
    lines = (line.strip() for line in islice(source.lines(text), 10_000))
    return next((line for line in lines if line[:1] not in "%"), "").lower().startswith("@relation")


def _declaration(line: str) -> str:
    """The line as liac-arff can take it: it hangs on a broken list, cuts integers and knows no dates."""
    if line[:9].lower() == "@relation":
        return "@relation table"
    if line[:10].lower() != "@attribute":
        return line
    if not (parts := _ATTRIBUTE.fullmatch(line)):
        raise InputError(
            f"{line!r:.80} is not an ARFF attribute. Give it a name and then numeric, string, date or "
            "{levels}, with quotes around what holds spaces."
        )
    return f"@attribute {parts['name']} {parts['levels'] or ('numeric' if parts['numeric'] else 'string')}"


def read(text: str) -> Sheet:
    import arff

    number = 0

    def lines() -> Iterator[str]:
        nonlocal number
        for line in source.lines(text):
            number += 1
            yield _declaration(line.strip())

    try:
        parsed = arff.load(lines(), return_type=arff.DENSE_GEN)
        refuse_size(text.count("\n"), len(parsed["attributes"]))
        rows = list(parsed["data"])
    except InputError:
        raise
    except Exception as error:  # liac-arff lets csv's and Python's own errors through
        cause = str(getattr(error, "message", error)).replace("%d", str(number))
        raise InputError(
            f"line {number} is not valid ARFF ({cause:.120}). Correct it, or give a CSV."
        ) from None
    if not rows:
        raise InputError("the table has a header but no rows. Add its rows.")
    places = np.arange(1, len(rows) + 1)
    columns = []
    for (name, kind), values in zip(parsed["attributes"], zip(*rows, strict=True), strict=True):
        numeric = kind == "NUMERIC"
        entries = np.array(values, dtype=float if numeric else object)
        columns.append(Column.of(name, entries, places, "data row", categorical=not numeric))
    return Sheet(columns, "arff")
