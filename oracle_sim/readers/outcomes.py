"""Each row's counts of y = -1 and y = +1, from its label or from its counted outcomes."""

import numpy as np

from oracle_sim.checks import Floats, Mask
from oracle_sim.errors import InputError
from oracle_sim.readers.columns import Column, Sheet, floats, numbers, spelling
from oracle_sim.readers.layout import Layout
from oracle_sim.readers.levels import NO, YES, levels


def _counts(column: Column, sheet: Sheet, layout: Layout) -> Floats:
    role = "counts" if layout.count is None else "weights"
    values = numbers(column, layout.decimal, role, sheet.continental)
    column.refuse_first(~((values >= 0) & (values < 1e100)), "which is no count. Give a number of 0 or more.")
    if layout.trials is not None:  # a share of the trials would pass for a very small count
        column.refuse_first(values % 1 != 0, "which is no count. With trials, write 0, 1, 2, ...")
    return values[column.codes]


def _spelled(texts: list[str], values: Floats) -> list[str]:
    """1, 1.0 and +1 are one label."""
    return [
        text if np.isnan(value) else f"{value + 0:.15g}" for text, value in zip(texts, values, strict=True)
    ]


def _positive(both: list[str], sheet: Sheet, positive: str | float | bool | None) -> list[str]:
    """Those of the two labels, the commoner first, that `positive` could mean."""
    answers = [[label for label in both if label.casefold() in words] for words in (NO, YES)]
    if isinstance(positive, bool | np.bool_):  # YAML reads Yes and No so: they stand for any spelling
        return answers[int(positive)]
    if positive is not None:
        text = spelling(positive)
        (text,) = _spelled([text], floats([text.replace(",", ".")]))
        return [text] if text in both else [label for label in both if label.casefold() == text.casefold()]
    if all(answers):
        return answers[1]
    if sheet.format == "table":
        return []
    values = floats(both)
    return both[:1] if np.isnan(values).any() else [both[values.argmax()]]


def _is_positive(column: Column, sheet: Sheet, layout: Layout) -> tuple[Mask, str]:
    labels = np.array(_spelled(levels(column, layout.case), numbers(column, layout.decimal)), dtype=object)
    names, codes = np.unique(labels, return_inverse=True)
    both = names[np.argsort(-np.bincount(codes[column.codes]), kind="stable")].tolist()
    if len(both) != 2:
        header = " If the first row is a header, remove header=false." if layout.numbered else ""
        raise InputError(
            f"the labels in column {column.name!r:.60} are not two-valued: they take {len(both)} value(s), "
            f"{', '.join(map(repr, both[:5])):.120}. Choose a column with two, or merge values.{header}"
        )
    chosen = _positive(both, sheet, layout.positive)
    if len(chosen) != 1:
        given = layout.positive
        cause = (
            "it is unclear which label is +1" if given is None else f"positive={given!s:.40} is not a label"
        )
        raise InputError(
            f"{cause} in column {column.name!r:.60}. Set positive to {both[0]!r:.40} or {both[1]!r:.40}."
        )
    is_positive = labels == chosen[0]
    plus, minus = (column.texts[entry] for entry in (is_positive.argmax(), is_positive.argmin()))
    note = f"In column {column.name!r}, {plus!r} is y = +1 and {minus!r} is y = -1."
    return is_positive[column.codes], note


def outcomes(column: dict[str, Column], sheet: Sheet, layout: Layout) -> tuple[Floats, list[str]]:
    """The counts (rows, 2) from the `column` in each role, and what to tell the user."""
    if "label" in column:
        weight = _counts(column["count"], sheet, layout) if "count" in column else 1.0
        is_positive, note = _is_positive(column["label"], sheet, layout)
        counts = np.column_stack([weight * ~is_positive, weight * is_positive])
        return counts, [note] if layout.positive is None else []
    successes = _counts(column["successes"], sheet, layout)
    if "failures" in column:
        return np.column_stack([_counts(column["failures"], sheet, layout), successes]), []
    failures = _counts(column["trials"], sheet, layout) - successes
    if failures.min() < 0:
        cause = "fewer than its successes. Is that column the failures?"
        column["trials"].refuse_row(int((failures < 0).argmax()), cause)
    return np.column_stack([failures, successes]), []
