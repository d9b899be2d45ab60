"""Checks on the numbers that users give, and the tolerances of every comparison."""

import math
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oracle_sim.errors import InputError

Floats = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]

# Slack, pitfall, coverage and ties compare to this; 1e-9 would swallow an atom at n = 1e9.
ROUNDING = 1e-12
# A squared norm this close, relatively, to the squared radius is on the sphere: sqrt(3)**2 < 3 in floats.
ON_SPHERE = 1e-9
# An optimum whose bracket is wider than this is reported as open.
CLOSED_GAP = 1e-9
MAX_POINTS = 100_000


def number(name: str, value: Any) -> float:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{name}={value!r} is not a finite number. Give one such as 1 or 0.5.")
    return float(value)


def within(name: str, value: Any, low: float, high: float) -> float:
    checked = number(name, value)
    if not low <= checked <= high:
        raise InputError(f"{name}={value} is out of range. Give a number from {low:g} to {high:g}.")
    return checked


def positive(name: str, value: Any) -> float:
    """A positive number whose square, and its reciprocal, are far from overflow."""
    if number(name, value) <= 0:
        raise InputError(f"{name}={value} is not positive. Give a number above 0.")
    return within(name, value, 1e-30, 1e30)


def probability(name: str, value: Any) -> float:
    if not 0 < number(name, value) < 1:
        raise InputError(f"{name}={value} is outside (0, 1). Give a number strictly between 0 and 1.")
    return float(value)


def whole(name: str, value: Any, low: int, high: int) -> int:
    """A whole number, which may be written as a float such as 1e6."""
    if not number(name, value).is_integer() or value < low:
        raise InputError(f"{name}={value} is not allowed. Give a whole number of at least {low}.")
    if value > high:
        raise InputError(f"{name}={value} is past the limit. Give at most {high:,}.")
    return int(value)


def listed(name: str, values: Any) -> list[Any]:
    """One value or several, as a list that is not empty."""
    several = isinstance(values, Iterable) and not isinstance(values, str) and getattr(values, "ndim", 1) != 0
    items = list(values) if several else [values]
    if not items:
        raise InputError(f"{name} is empty, so there is nothing to compute. Give at least one value.")
    return items


def array(name: str, values: Any) -> Floats:
    """A private, read-only array of finite floats."""
    try:
        checked = np.array(values, dtype=np.float64) + 0.0  # adding 0 turns -0.0 into 0.0
    except (TypeError, ValueError):
        raise InputError(f"{name} must be numbers in rows of equal length, got {values!r:.60}.") from None
    if checked.ndim == 0:
        raise InputError(f"{name}={values!r} is a single value. Give a list.")
    if not np.isfinite(checked).all():
        where = np.argwhere(~np.isfinite(checked))[0]
        raise InputError(f"{name}{where.tolist()} is {checked[tuple(where)]}. Give finite numbers.")
    checked.setflags(write=False)
    return checked
